"""E-mail, phones and chat."""

import email
import email.policy
import re
import ssl
from contextlib import contextmanager
from dataclasses import replace

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from offices import hear, ids, office, raise_alarms, walker
from PIL import Image
from receivers import Webhook, free_port, make_certificate, wait_for

from daswatch.outputs import email as email_output
from daswatch.outputs import selection

ROUTE = 'route = "route.csv"\ntimezone = "Europe/Oslo"\nzones = [{name = "Sør <!channel>", from_m = 0, to_m = 9000}]\n'


@pytest.fixture(autouse=True)
def no_waiting_for_pictures(monkeypatch):
    monkeypatch.setattr(email_output, "PICTURE_WAIT_S", 0)


class Inbox(list):
    """`refusals` has the next answers to each recipient."""

    def __init__(self, **refusals):
        self.refusals = refusals

    async def handle_RCPT(self, server, session, envelope, address, options):
        if answers := self.refusals.get(address.partition("@")[0]):
            return answers.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        assert envelope.content.isascii()
        self.append((*envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return "250 OK"


@contextmanager
def mail_server(inbox, **options):
    server = Controller(inbox, hostname="127.0.0.1", port=free_port(), **options)
    server.start()
    try:
        yield f'email = "smtp://127.0.0.1:{server.port}"\nfrom = "das@example.org"\n'
    finally:
        server.stop()


def test_a_note_says_where_an_intruder_is_now_in_the_sites_terms(tmp_path, monkeypatch):
    (tmp_path / "route.csv").write_text("distance_m,lat,lon,kp\n0,60,10,4\n1000,60.0089,10,5\n")
    (tmp_path / "north-evidence").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "north-evidence" / "w.png")
    inbox = Inbox()
    with Webhook() as phone, mail_server(inbox) as mail:
        monkeypatch.setenv("PATROL", phone.url.replace("http", "json"))
        delay = "\nunacknowledged_s = 0.5"
        with office(
            tmp_path, f'notify_env = "PATROL"{delay}', f'{mail}to = "a@example.org"{delay}', zones=ROUTE
        ) as service:
            service.surroundings.console_address = "https://das.example"
            with service.lock:
                hear(service, walker(100, 100, 5))
                hear(service, replace(walker(100, 500, 200), offset_m=6.2))
            wait_for(lambda: inbox and phone.messages and not any(one.waiting for one in service.workers))
    ((_, sent),) = inbox
    (message,) = phone.messages
    lines = sent.get_body().get_content().splitlines()
    assert message["message"].splitlines() == [line.replace("<!", "< !") for line in lines]
    assert lines == [
        "North: high alarm. Footsteps at KP 4.100 (100 m along the fibre) began at 10:00:00 CET on 2026-03-14. "
        "It is now at KP 4.500 (500 m along the fibre) in Sør <!channel>, as of 10:03:20. "
        "It is about 6 m from the cable. Nobody has acknowledged it for 0.5 s.",
        "Map: https://www.google.com/maps/search/?api=1&query=60.004450,10.000000",
        "Alarm: https://das.example/#alarm/w",
    ]
    assert "Sør" in sent["Subject"] and "image/png" in [part.get_content_type() for part in sent.walk()]


def test_a_flood_is_summed_up_but_something_worse_does_not_wait(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "FIRST_SUMMARY_S", 600)
    zones = 'zones = [{name = "Yard", from_m = 9000, to_m = 9100, severity = "critical"}]\n'
    inbox = Inbox()
    with mail_server(inbox) as mail, office(tmp_path, f'{mail}to = "a@example.org"', zones=zones) as service:
        raise_alarms(service, *range(1, 41))
        wait_for(lambda: len(inbox) == 5)
        raise_alarms(service, 90)
        wait_for(lambda: not service.workers[0].waiting, 20)
    summary = inbox[-1][1]
    assert len(inbox) == 6 and summary["Subject"] == "[North] 36 more alarms (1 critical, 35 high)"
    assert re.match("Digging at 9,000 m .* in Yard is critical", summary.get_content().splitlines()[1])


def test_each_recipient_is_followed_on_their_own(tmp_path):
    inbox = Inbox(busy=["450 Try later"], gone=["550 No such user"])
    everyone = 'to = ["fine@example.org", "busy@example.org", "gone@example.org"]'
    with mail_server(inbox) as mail, office(tmp_path, mail + everyone) as service:
        raise_alarms(service, 1)
        wait_for(lambda: not any(one.waiting for one in service.workers))
        service.save()
        (rejected,) = service.store.rejected()
    assert sorted(to for to, _ in inbox) == ["busy@example.org", "fine@example.org"]
    assert ids([rejected]) == [1] and "gone@" in rejected["output"] and "No such user" in rejected["reason"]


def test_a_mail_that_is_too_large_goes_without_its_picture(tmp_path):
    (tmp_path / "north-evidence").mkdir()
    (tmp_path / "north-evidence" / "1.png").write_bytes(bytes(40_000))
    inbox = Inbox()
    with mail_server(inbox, data_size_limit=20_000) as mail, office(tmp_path, f'{mail}to = "a@example.org"') as service:
        raise_alarms(service, 1, 2)
        wait_for(lambda: len(inbox) == 2, 10)


def test_a_password_goes_by_starttls_on_loopback_and_a_wrong_one_is_not_tried_again_soon(tmp_path, monkeypatch):
    make_certificate(tmp_path)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "c.pem", tmp_path / "k.pem")
    sessions = []

    def authenticator(server, session, envelope, mechanism, given):
        sessions.append(session.peer)
        return AuthResult(success=given.password == b"hunter2", handled=False)

    inbox = Inbox()
    with mail_server(inbox, tls_context=context, authenticator=authenticator, auth_required=True) as mail:
        output = f'{mail}to = "a@example.org"\nusername = "das"\npassword_env = "KEY"\nca_file = "c.pem"'
        monkeypatch.setenv("KEY", "wrong")
        with office(tmp_path, output) as service:
            raise_alarms(service, 1, 2)
            assert "authentication" in wait_for(lambda: service.workers[0].error)
            service.workers[0].stop.wait(1)
        assert len(set(sessions)) == 1
        monkeypatch.setenv("KEY", "hunter2")
        with office(tmp_path, output):
            wait_for(lambda: len(inbox) == 2)
