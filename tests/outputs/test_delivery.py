"""The order of messages, what becomes of those that fail, and escalation."""

import json
import random
import shutil
import socketserver
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from helpers import at
from offices import hear, ids, office, raise_alarms, walker
from receivers import Webhook, wait_for
from sites import site_file

from daswatch.alarms.faults import Fault
from daswatch.errors import SiteError
from daswatch.outputs import delivery, selection, webhook
from daswatch.outputs.backlog import Backlog
from daswatch.outputs.kinds import check_outputs
from daswatch.site.file import load_site
from daswatch.types import SEVERITIES

ZONES = """zones = [
  {name = "Gate & \\"yard\\"/..", from_m = 0, to_m = 150},
  {name = "Shed", from_m = 151, to_m = 300},
]
"""


def raise_fault(service, label, detail="it is broken", place_m=50):
    with service.lock:
        service.trackers[None].set_faults([label], [Fault(label, at(0), at(0), detail, place_m, place_m)])
    service.flush()


def drained(service):
    wait_for(lambda: not any(worker.waiting for worker in service.workers), 20)
    service.save()


def test_a_cut_passes_a_backlog_which_outlives_a_restart(tmp_path):
    hook = Webhook()
    with office(tmp_path, f'webhook = "{hook.url}"') as service:
        raise_alarms(service, *range(1, 31))
        raise_fault(service, "fibre_cut")
    with hook, office(tmp_path, f'webhook = "{hook.url}"') as service:
        drained(service)
    assert hook.messages[0]["class"] == "fibre_cut" and ids(hook.messages[1:]) == list(range(1, 31))


@pytest.mark.parametrize("seed", range(10))
def test_a_backlog_keeps_each_alarm_in_order_and_gives_the_worst_first(seed):
    rng = random.Random(seed)
    backlog = Backlog()
    waiting = []
    for revision in range(300):
        message = {"id": rng.choice("abcdefgh"), "revision": revision, "severity": rng.choice(SEVERITIES), "change": ""}
        backlog.add([message])
        waiting.append(message)
        while rng.random() < 0.5 and (line := backlog.take()):
            own = [one for one in waiting if one["id"] == line.id]
            worst = [max(SEVERITIES.index(one["severity"]) for one in some) for some in (own, waiting)]
            assert line.messages[0] is own[0] and worst[0] == worst[1]
            done = rng.randint(0, 1)
            backlog.release(line, done)
            waiting = [one for one in waiting if not (done and one is own[0])]
    assert backlog.size == len(waiting)


@pytest.mark.parametrize("answer", [500, (307, {"Location": "http://other.invalid/"}, b"")])
def test_a_message_that_keeps_failing_holds_up_no_other_and_is_not_lost(tmp_path, answer):
    mended = []
    with (
        Webhook(lambda message: answer if message["id"] == "1" and not mended else 200) as hook,
        office(tmp_path, f'webhook = "{hook.url}"') as service,
    ):
        raise_alarms(service, 1, 2, 3)
        wait_for(lambda: "not those of 1 alarm" in str(service.workers[0].error) and len(hook.messages) == 2)
        assert ids(hook.messages) == [2, 3] and service.workers[0].down_since
        mended.append(True)
        drained(service)
        assert ids(hook.messages) == [2, 3, 1] and not service.workers[0].error


def test_a_message_that_alone_fails_for_a_day_is_set_aside(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "GIVE_UP_AFTER", timedelta())
    with (
        Webhook(lambda one: 500 if one["id"] == "1" else 200) as hook,
        office(tmp_path, f'webhook = "{hook.url}"') as service,
    ):
        raise_alarms(service, 1)
        wait_for(lambda: len(hook.paths) > 1)
        assert service.workers[0].waiting, "while nothing else is taken, the fault may be the receiver's"
        raise_alarms(service, 2)
        drained(service)
        assert ids(service.store.rejected()) == [1]


def test_slow_failures_do_not_starve_a_later_alarm(tmp_path):
    def answer(message):
        time.sleep(0 if message["id"] == "3" else 0.3)
        return 200 if message["id"] == "3" else 500

    with Webhook(answer) as hook, office(tmp_path, f'webhook = "{hook.url}"') as service:
        raise_alarms(service, 1, 2)
        wait_for(lambda: len(hook.paths) >= 3)
        raise_alarms(service, 3)
        tried = len(hook.paths)
        wait_for(lambda: hook.messages, 10)
        assert len(hook.paths) <= tried + 3


def test_a_reply_that_drips_is_given_up_and_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_S", 0.4)

    def drip(link, *_):
        link.sendall(b"HTTP/1.1 200 OK\r\nX: ")
        for _ in range(100):
            time.sleep(0.05)
            link.sendall(b"x")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), drip) as server:
        server.daemon_threads = True
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        with office(tmp_path, f'webhook = "http://127.0.0.1:{server.server_address[1]}"') as service:
            raise_alarms(service, 1)
            assert "no whole answer" in wait_for(lambda: service.workers[0].error, 4)
        server.shutdown()


def test_redirects_retry_after_and_the_reason_for_a_rejection(tmp_path):
    here = {"Location": "/moved"}
    answers = [
        *[(303, here, b"")],
        *[(302, here, b""), 405],
        *[(307, here, b""), 200],
        *[(302, {"Location": "http://other.invalid/"}, b"")],
        *[(422, {}, b'{"error":\n "no such zone"}')],
        *[(429, {"Retry-After": "1"}, b""), 200],
    ]
    times = []

    def answer(message):
        times.append(time.monotonic())
        return answers.pop(0)

    with Webhook(answer) as hook, office(tmp_path, f'webhook = "{hook.url}"') as service:
        raise_alarms(service, 1, 2, 3, 4, 5, 6)
        drained(service)
        rejected = service.store.rejected()
    assert not answers and ids(hook.messages) == [3, 6] and hook.paths.count("POST /moved") == 2
    assert ids(rejected) == [2, 4, 5] and rejected[2]["reason"] == 'HTTP status 422: {"error": "no such zone"}'
    assert times[-1] - times[-2] >= 1


def test_a_receiver_that_rejects_everything_is_down(tmp_path):
    with Webhook(lambda _: 400) as hook, office(tmp_path, f'webhook = "{hook.url}"') as service:
        raise_alarms(service, 1, 2, 3)
        assert "rejects every message" in wait_for(lambda: service.workers[0].error)


def test_a_file_name_that_is_no_text_reaches_a_strict_receiver(tmp_path):
    with Webhook() as hook, office(tmp_path, f'webhook = "{hook.url}"') as service:
        raise_fault(service, "data_loss", "cannot read " + b"s\xf8r.h5".decode(errors="surrogateescape"))
        assert wait_for(lambda: hook.messages)[0]["detail"].encode() == b"cannot read s?r.h5"


def test_a_template_commands_a_camera_for_its_zones_and_names_stay_text(tmp_path):
    with Webhook() as gate, Webhook() as shed:
        body = """template = '{"preset": "at {zone}", "metres": {end_position_m}, "post": {kp}}'"""
        outputs = (
            f'webhook = "{gate.url}/{{zone}}?name={{zone}}"\n{body}\nzones = \'Gate & "yard"/..\'',
            f'webhook = "{shed.url}?preset=2"\nmethod = "get"\nzones = ["Shed"]',
        )
        with office(tmp_path, *outputs, zones=ZONES) as service:
            hear(service, walker(100, 100, 5))
            hear(service, walker(100, 130, 25))
            drained(service)
            assert not shed.paths
            hear(service, walker(100, 160, 45))
            service.act("w", "acknowledge", "Ola")
            drained(service)
    assert gate.messages == [{"preset": 'at Gate & "yard"/..', "metres": 100, "post": None}]
    address = urlsplit(gate.paths[0].split()[1])
    assert address.path.count("/") == 2 and parse_qs(address.query) == {"name": ['Gate & "yard"/..']}
    assert shed.paths == ["GET /alarms?preset=2"]


def test_a_camera_follows_a_walker_out_of_the_worst_zone_and_its_secrets_stay_out_of_errors(tmp_path, monkeypatch):
    zones = """zones = [
      {name = "A", from_m = 0, to_m = 150, severity = "critical"}, {name = "B", from_m = 151, to_m = 300}
    ]\n"""
    monkeypatch.setenv("KEY", "hunter22")
    with Webhook(lambda _: (400, {}, camera.paths[-1].encode())) as camera:
        output = (
            f'webhook = "{camera.url}?key=SEKRET123&t={{token}}&preset={{zone}}"\nmethod = "GET"\ntoken_env = "KEY"'
        )
        with office(tmp_path, output, zones=zones) as service:
            hear(service, walker(100, 100, 5))
            hear(service, walker(100, 250, 100))
            raise_fault(service, "system", place_m=None)
            drained(service)
            reasons = str([one["reason"] for one in service.store.rejected()])
    assert [path.rpartition("&t=")[2] for path in camera.paths] == ["hunter22&preset=A", "hunter22&preset=B"]
    assert "preset=B" in reasons and "SEKRET" not in reasons and "hunter" not in reasons


def test_a_relay_is_on_exactly_while_some_alarm_is(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "STALE_COMMAND_S", 0)
    relay = Webhook()
    outputs = [
        f'webhook = "{relay.url}"\ntemplate = "on"',
        f'webhook = "{relay.url}"\ntemplate = "off"\nchanges = "ended"',
    ]

    def end_all_but(*going_on):
        with service.lock:
            service.trackers[None].end_all_but(going_on)
        service.flush()

    with office(tmp_path, *outputs) as service:
        raise_alarms(service, 1)
        end_all_but()
        with relay:
            drained(service)
            raise_alarms(service, 5, 9)
            drained(service)
            end_all_but("9")
            drained(service)
            assert relay.messages == [b"off", b"on", b"on"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["unacknowledged_s = 0.1", "unacknowledged_s = 1.5"], ["unacknowledged_s = 1.5"]),
        (["unacknowledged_s = 600"], [""]),
        (['unacknowledged_s = 0.1\nmin_severity = "critical"'], ["unacknowledged_s = 0.1"]),
    ],
)
def test_an_edit_loses_no_escalation(tmp_path, before, after):
    with Webhook() as hook:
        with office(tmp_path, *(f'webhook = "{hook.url}"\n{keys}' for keys in before)) as service:
            raise_alarms(service, 1)
            wait_for(lambda: len(hook.messages) == len(before) - 1)
        hook.messages.clear()
        with office(tmp_path, *(f'webhook = "{hook.url}"\n{keys}' for keys in after)):
            assert ids(wait_for(lambda: hook.messages, 10)) == [1]


def test_what_is_open_in_a_released_store_escalates(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "stored" / "1" / "north.db", tmp_path)
    with Webhook() as hook, office(tmp_path, f'webhook = "{hook.url}"\nunacknowledged_s = 1') as service:
        drained(service)
    assert "fibre_cut" in [message["class"] for message in hook.messages]


def test_only_what_nobody_acknowledges_escalates_and_a_restart_does_not_stop_it(tmp_path):
    with Webhook() as hook:
        output = f'webhook = "{hook.url}"\nunacknowledged_s = 1.5'
        with office(tmp_path, output) as service:
            raise_alarms(service, 1, 2, 3)
            service.act("2", "acknowledge", "Ola")
            service.trackers[None].end_all_but(["1", "2"])
        with office(tmp_path, output) as service:
            drained(service)
            service.act("1", "acknowledge", "Ola")
            drained(service)
        with office(tmp_path, output) as service:
            drained(service)
    assert sorted((one["id"], one["change"]) for one in hook.messages) == [
        ("1", "opened"),
        ("3", "ended"),
        ("3", "opened"),
    ]
    waited = datetime.fromtimestamp(hook.times[0], UTC) - datetime.fromisoformat(hook.messages[0]["changed"])
    assert waited > timedelta(seconds=1.45)


def test_a_new_escalation_takes_what_is_going_on_and_not_what_had_ended(tmp_path):
    with office(tmp_path, f'webhook = "{Webhook().url}"') as service:
        raise_alarms(service, 1, 2)
        service.trackers[None].end_all_but(["1"])
    with Webhook() as hook, office(tmp_path, f'webhook = "{hook.url}"\nunacknowledged_s = 0.1') as service:
        service.act("2", "note", "Ola", "it was a badger")
        drained(service)
    assert ids(hook.messages) == [1]


def test_each_output_can_be_tried_with_a_marked_message(tmp_path, run, monkeypatch):
    with Webhook() as hook, Webhook() as phone:
        monkeypatch.setenv("PATROL", phone.url.replace("http", "json"))
        outputs = [
            f'webhook = "{hook.url}"\nmin_severity = "critical"\nunacknowledged_s = 600',
            'notify_env = "PATROL"',
            f'webhook = "{Webhook().url}"',
            f'modbus = "tcp://127.0.0.1:{hook.port}"',
        ]
        outcome = run(
            "monitor", site_file(tmp_path, "".join(f"[[outputs]]\n{one}\n" for one in outputs)), "--test-outputs"
        )
    said = [line.split(": ")[1] for line in outcome.out.splitlines()]
    assert outcome.status == 1 and said == ["delivered", "delivered", "failed", "cannot listen"]
    assert hook.messages[0]["class"] == "test" and "TEST" in json.dumps(phone.messages[0])
    assert not (tmp_path / "north.db").exists()


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ('modbus = "tcp://0.0.0.0:5020"', "addresses that may connect"),
        ('opcua = "opc.tcp://0.0.0.0:4840"', "needs certificate"),
        ('modbus = "tcp://127.0.0.1:5020"\nunacknowledged_s = 5', "not a key of modbus"),
        ('webhook = "http://camera/{zoen}"', "no field {zoen}"),
        ('webhook = "http://{zone}/"', "not in its host"),
        ("webhook = 'http://camera/'\ntemplate = '{\"a\": {zone}'", "not JSON"),
        ('webhook = "http://camera/"\nzones = "Yard"', "no zone 'Yard'"),
        ('webhook = "https://camera/"\nca_file = "none.pem"', "cannot be used"),
        ('syslog = "tcp://host"\nca_file = "none.pem"', "has none"),
        ('notify_env = "PATH"', "no URL that Apprise knows"),
    ],
)
def test_a_mistake_in_an_output_is_named(tmp_path, output, said):
    with pytest.raises(SiteError, match=r"outputs\[1\]") as caught:
        check_outputs(load_site(site_file(tmp_path, f"[[outputs]]\n{output}")))
    assert said in str(caught.value)
