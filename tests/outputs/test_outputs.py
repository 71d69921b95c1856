import email
import email.policy
import getpass
import hashlib
import hmac
import json
import logging
import shutil
import socket
import socketserver
import sqlite3
import ssl
import subprocess
import threading
from contextlib import ExitStack, closing

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink
from aiosmtpd.smtp import AuthResult
from offices import ids, office, raise_alarms
from paho.mqtt import client as mqtt
from receivers import Webhook, free_port, make_certificate, wait_for

from daswatch import DaswatchError
from daswatch.outputs import email as email_output
from daswatch.store import retention
from daswatch.store.store import Store


def test_a_webhook_is_signed_and_no_secret_is_logged(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("KEY", "hunter2")
    caplog.set_level(logging.DEBUG, "daswatch")
    hook = Webhook()
    with office(tmp_path, f'webhook = "{hook.url}/t0ken"\nsecret_env = "KEY"\ntoken_env = "KEY"') as service:
        raise_alarms(service, 1)
        wait_for(lambda: service.workers[0].error)
        with hook:
            headers, body = wait_for(lambda: hook.requests)[0]
    signed = hmac.new(b"hunter2", f"{headers['X-Daswatch-Timestamp']}.".encode() + body, hashlib.sha256).hexdigest()
    assert headers["X-Daswatch-Signature"] == f"sha256={signed}" and headers["Authorization"] == "Bearer hunter2"
    assert {"id", "revision", "class", "start", "position_m", "zone", "score", "state"} <= set(hook.messages[0])
    assert "is down" in caplog.text and "hunter2" not in caplog.text and "t0ken" not in caplog.text


def test_messages_wait_in_order_through_a_restart_and_a_dead_output_delays_no_other(tmp_path):
    late = Webhook()
    with Webhook() as prompt, socket.create_server(("127.0.0.1", 0)) as hanging:
        outputs = [
            f'webhook = "{url}"' for url in (f"http://127.0.0.1:{hanging.getsockname()[1]}", late.url, prompt.url)
        ]
        with office(tmp_path, *outputs) as service:
            raise_alarms(service, 1, 2, 3)
            wait_for(lambda: len(prompt.messages) == 3, 5)
            hanging.close()
        with late, office(tmp_path, *outputs) as service:
            raise_alarms(service, 4)
            wait_for(lambda: len(late.messages) == len(prompt.messages) == 4)
    assert ids(late.messages) == ids(prompt.messages) == [1, 2, 3, 4]


def test_mending_an_address_loses_nothing(tmp_path):
    with office(tmp_path, f'webhook = "{Webhook().url}"') as service:
        raise_alarms(service, 1)
        retention.tidy(service.store.database, 1e9, print)
    with Webhook() as hook, office(tmp_path, f'webhook = "{hook.url}"'):
        assert ids(wait_for(lambda: hook.messages)) == [1]


def test_a_rejected_message_is_set_aside_visibly_and_a_busy_receiver_is_retried(tmp_path, run):
    statuses = {"1": [503, 429, 200], "2": [422], "3": [200]}
    with (
        Webhook(lambda one: statuses[one["id"]].pop(0)) as hook,
        office(tmp_path, f'webhook = "{hook.url}"') as service,
    ):
        raise_alarms(service, 1, 2, 3)
        wait_for(lambda: not service.workers[0].waiting)
    assert sorted(ids(hook.messages)) == [1, 3]
    assert "1 message could not be delivered" in run("alarms", tmp_path / "site.toml").err
    refused = json.loads(run("alarms", tmp_path / "site.toml", "--rejected", "--json").out)
    assert (refused["id"], refused["reason"]) == ("2", "HTTP status 422")


def test_heartbeats_come_and_severity_filters(tmp_path):
    with (
        Webhook() as hook,
        office(tmp_path, f'webhook = "{hook.url}"\nheartbeat_s = 0.2\nmin_severity = "critical"') as service,
    ):
        raise_alarms(service, 1)
        wait_for(lambda: len(hook.messages) >= 3)
    assert {(message["class"], message["site"]) for message in hook.messages} == {("heartbeat", "North")}


def test_alarms_are_sent_while_the_store_is_full_and_stored_afterwards(tmp_path):
    with Webhook() as hook, office(tmp_path, f'webhook = "{hook.url}"') as service:
        service.store.database.one("PRAGMA max_page_count = 1")
        raise_alarms(service, *range(1, 21))
        assert "full" in str(service.trouble)
        wait_for(lambda: len(hook.messages) == 20)
        service.store.database.one("PRAGMA max_page_count = 100000")
        assert service.save() and len(service.store.waiting(99)) == 20
    assert ids(hook.messages) == list(range(1, 21))


@pytest.mark.skipif(not shutil.which("mosquitto"), reason="mosquitto is not installed")
def test_mqtt_waits_for_its_broker(tmp_path):
    port, received = free_port(), []
    (config := tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with office(tmp_path, f'mqtt = "mqtt://127.0.0.1:{port}"\ntopic = "north/alarms"') as service:
        raise_alarms(service, 1, 2)
        wait_for(lambda: service.workers[0].error)
    with subprocess.Popen(["mosquitto", "-c", config], stderr=subprocess.DEVNULL) as broker:
        try:
            listener, subscribed = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), threading.Event()
            listener.on_connect = lambda *_: listener.subscribe("north/alarms", 1)
            listener.on_subscribe = lambda *_: subscribed.set()
            listener.on_message = lambda _, __, message: received.append(json.loads(message.payload))
            listener.connect_async("127.0.0.1", port)
            listener.loop_start()
            assert subscribed.wait(20)
            with office(tmp_path, f'mqtt = "mqtt://127.0.0.1:{port}"\ntopic = "north/alarms"') as service:
                wait_for(lambda: len(received) == 2 and not service.workers[0].waiting)
            listener.loop_stop()
        finally:
            broker.terminate()
    assert ids(received) == [1, 2]


@pytest.mark.skipif(not (shutil.which("mosquitto") and shutil.which("openssl")), reason="needs mosquitto and openssl")
def test_tls_and_passwords(tmp_path, monkeypatch):
    make_certificate(tmp_path)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "c.pem", tmp_path / "k.pem")
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", tmp_path / "users", "das", "hunter2"], check=True, capture_output=True
    )
    port, login = free_port(), 'username = "das"\npassword_env = "KEY"'
    settings = (
        f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\ncertfile c.pem\nkeyfile k.pem\npassword_file users\n"
    )
    (tmp_path / "broker.conf").write_text(settings)
    mail = Controller(
        Sink(),
        hostname="127.0.0.1",
        port=free_port(),
        ssl_context=context,
        auth_require_tls=False,
        authenticator=lambda *asked: AuthResult(success=asked[-1].password == b"hunter2", handled=False),
    )
    outputs = (
        f'mqtt = "mqtts://127.0.0.1:{port}"\n{login}',
        f'email = "smtps://127.0.0.1:{mail.port}"\nfrom = "a@example.org"\nto = "b@example.org"\n{login}',
    )
    mail.start()
    with subprocess.Popen(["mosquitto", "-c", "broker.conf"], cwd=tmp_path, stderr=subprocess.DEVNULL) as broker:
        try:
            for trusted, password, refusal in (
                (False, "hunter2", "certificate"),
                (True, "wrong", "auth"),
                (True, "hunter2", None),
            ):
                monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / ("c.pem" if trusted else "none")))
                monkeypatch.setenv("KEY", password)
                with office(tmp_path, *outputs) as service:
                    raise_alarms(service, 1)
                    for one in service.workers:
                        wait_for(
                            lambda one=one, refusal=refusal: (
                                refusal in str(one.error).lower() if refusal else not one.waiting
                            ),
                            20,
                        )
                        assert one.waiting == bool(refusal)
        finally:
            broker.terminate()
            mail.stop()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_https_starttls_and_syslog_over_tls_send_only_to_a_trusted_server(tmp_path, monkeypatch):
    make_certificate(tmp_path)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "c.pem", tmp_path / "k.pem")
    monkeypatch.setattr(email_output, "is_loopback", lambda host: False)  # on loopback, mail goes in the clear
    mail = Controller(Sink(), hostname="127.0.0.1", port=free_port(), tls_context=context, require_starttls=True)
    frames, syslog = [], socketserver.TCPServer(("127.0.0.1", 0), lambda link, *_: frames.append(link.recv(9000)))
    syslog.socket = context.wrap_socket(syslog.socket, server_side=True)
    threading.Thread(target=syslog.serve_forever, args=[0.02], daemon=True).start()
    mail.start()
    with Webhook(tls=context) as hook, syslog, ExitStack() as stack:
        stack.callback(mail.stop)
        stack.callback(syslog.shutdown)
        outputs = (
            f'webhook = "{hook.url}"',
            f'syslog = "tls://127.0.0.1:{syslog.server_address[1]}"',
            f'email = "smtp://127.0.0.1:{mail.port}"\nfrom = "a@example.org"\nto = "b@example.org"',
        )
        with office(tmp_path, *outputs) as service:
            raise_alarms(service, 1)
            wait_for(lambda: all("certificate" in str(one.error) for one in service.workers), 20)
        assert not hook.messages and not frames
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "c.pem"))
        with office(tmp_path, *outputs) as service:
            wait_for(lambda: frames and not any(one.waiting for one in service.workers), 20)
    length, _, line = frames[0].partition(b" ")
    assert int(length) == len(line) and f"externalId={hook.messages[0]['id']}".encode() in line


@pytest.mark.parametrize("scheme", ["tcp", "udp"])
def test_syslog_is_cef_and_names_stay_text(tmp_path, scheme):
    port = free_port()
    with office(tmp_path, f'syslog = "{scheme}://127.0.0.1:{port}"') as service:
        raise_alarms(service, 1)
        wait_for(lambda: service.workers[0].error)
        with socket.socket(type=socket.SOCK_STREAM if scheme == "tcp" else socket.SOCK_DGRAM) as server:
            server.bind(("127.0.0.1", port))
            server.settimeout(20)
            if scheme == "tcp":
                server.listen()
            with server.accept()[0] if scheme == "tcp" else server as link:
                (line,) = link.recv(9000).decode().splitlines()
    assert (
        line.startswith("<130>1 ")
        and "|digging|digging at 100 m in A\\|b=c Bcc: x@example.org \u00d8|8|externalId=1 " in line
    )
    assert "cs2=A|b\\=c  Bcc" in line


def test_mail_is_sent_once_an_alarm_and_names_stay_out_of_its_headers(tmp_path):
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            if "200 m" in mail["Subject"]:
                return "554 No"
            self.append((envelope.rcpt_tos, mail))
            return "250 OK"

    server = Controller(inbox := Inbox(), hostname="127.0.0.1", port=free_port())
    server.start()
    with office(
        tmp_path, f'email = "smtp://127.0.0.1:{server.port}"\nfrom = "das@example.org"\nto = "service@example.org"'
    ) as service:
        raise_alarms(service, 1, 2, 3)
        service.trackers[None].end_all_but([])
        service.save()
        wait_for(lambda: not service.workers[0].waiting)
        service.save()
        assert ids(service.store.rejected()) == [2]
    server.stop()
    assert [to for to, _ in inbox] == [["service@example.org"]] * 2 and inbox[0][1]["Bcc"] is None
    assert inbox[0][1]["Subject"] == "[North] digging at 100 m in A|b=c Bcc: x@example.org \u00d8 (high)"


@pytest.mark.parametrize(
    ("script", "said"),
    [("CREATE TABLE mine (a)", "some other program's"), ("PRAGMA user_version = 99", "upgrade daswatch")],
)
def test_a_foreign_or_newer_store_is_refused_untouched(tmp_path, script, said):
    with closing(sqlite3.connect(path := tmp_path / "x.db")) as connection:
        connection.executescript(script)
    before = path.read_bytes()
    with pytest.raises(DaswatchError, match=said):
        Store(path, write=True).database.open()
    assert path.read_bytes() == before
