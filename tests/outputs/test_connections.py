"""The outputs that keep a connection: MQTT, and syslog over TLS."""

import getpass
import json
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from offices import office, raise_alarms
from paho.mqtt import client as mqtt
from receivers import free_port, make_certificate, wait_for

CLIENT = 'certificate = "c.pem"\nprivate_key = "k.pem"'


@contextmanager
def subscribed(port):
    messages = []
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    is_ready = threading.Event()
    client.on_connect = lambda *_: client.subscribe("#", 1)
    client.on_subscribe = lambda *_: is_ready.set()
    client.on_message = lambda _, __, message: messages.append(json.loads(message.payload))
    client.reconnect_delay_set(0.1, 0.1)
    client.connect_async("127.0.0.1", port)
    client.loop_start()
    assert is_ready.wait(20)
    yield messages
    client.disconnect()
    client.loop_stop()


@pytest.mark.skipif(not shutil.which("mosquitto"), reason="mosquitto is not installed")
def test_mqtt_has_a_client_certificate_an_id_a_will_and_a_retained_status(tmp_path):
    make_certificate(tmp_path)
    plain, secure = free_port(), free_port()
    (tmp_path / "broker.conf").write_text(
        f"user {getpass.getuser()}\nallow_anonymous true\nlog_dest file log\nlistener {plain} 127.0.0.1\n"
        f"listener {secure} 127.0.0.1\ncertfile c.pem\nkeyfile k.pem\ncafile c.pem\nrequire_certificate true\n"
    )
    output = (
        f'mqtt = "mqtts://127.0.0.1:{secure}"\nca_file = "c.pem"\n{CLIENT}\nprotocol = "3.1.1"\nclient_id = "north"'
    )
    with subprocess.Popen(["mosquitto", "-c", "broker.conf"], cwd=tmp_path) as broker:
        try:
            with subscribed(plain) as seen, office(tmp_path, output) as service:
                wait_for(lambda: seen)
                service.workers[0].sender.client.socket().shutdown(socket.SHUT_RDWR)  # as if the machine had died
                wait_for(lambda: len(seen) == 3)
                raise_alarms(service, 1)
                wait_for(lambda: len(seen) == 4)
            assert [one.get("status", one["id"]) for one in seen[:4]] == ["online", "offline", "online", "1"]
            with subscribed(plain) as seen:
                assert wait_for(lambda: seen)[0]["status"] == "offline"
        finally:
            broker.terminate()
    assert "as north (p2" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("refusal", [b"\x20\x02\x00\x01", b""])
def test_mqtt_falls_back_for_a_broker_that_knows_only_3_1_1(tmp_path, refusal):
    published = []

    def old_broker(link, *_):
        greeting = link.recv(9000)
        if greeting[greeting.index(b"MQTT") + 4] != 4:
            link.sendall(refusal)
            return
        link.sendall(b"\x20\x02\x00\x00")
        while (packet := link.recv(9000)) and packet[0] >> 4 == 3:
            published.append(packet)
            number = packet.index(b"alarms") + len(b"alarms")
            link.sendall(b"\x40\x02" + packet[number : number + 2])

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), old_broker) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        with office(tmp_path, f'mqtt = "mqtt://127.0.0.1:{server.server_address[1]}"\nstatus_topic = ""') as service:
            raise_alarms(service, 1)
            wait_for(lambda: not service.workers[0].waiting, 20)
        server.shutdown()
    assert len(published) == 1 and b"digging" in published[0]


def test_syslog_that_demands_a_client_certificate_gets_one_connection_and_a_clean_close(tmp_path):
    make_certificate(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "c.pem")
    context.load_cert_chain(tmp_path / "c.pem", tmp_path / "k.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    streams = []

    def serve(link, *_):
        with suppress(OSError), context.wrap_socket(link, server_side=True, suppress_ragged_eofs=False) as secure:
            streams.append(b"".join(iter(lambda: secure.recv(9000), b"")))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        output = f'syslog = "tls://127.0.0.1:{server.server_address[1]}"\nca_file = "c.pem"'
        with office(tmp_path, output) as service:
            raise_alarms(service, 1, 2, 3)
            wait_for(lambda: service.workers[0].error)
            assert service.workers[0].waiting == 3
        with office(tmp_path, f"{output}\n{CLIENT}") as service:
            wait_for(lambda: not service.workers[0].waiting)
        wait_for(lambda: streams)
        server.shutdown()
    assert len(streams) == 1 and streams[0].count(b"CEF:0") == 3
