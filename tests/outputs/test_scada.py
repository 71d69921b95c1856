"""Modbus and OPC UA, each read by a real client."""

import asyncio
import json
import math
import subprocess
from dataclasses import replace

import pytest
from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256
from helpers import at
from offices import hear, walker
from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException
from receivers import free_port, wait_for
from sites import FOLDER, examined, running, site_file, write_files

from daswatch import Event
from daswatch.monitor import board
from daswatch.outputs import state

YARD = '[[zones]]\nname = "Yard/1"\nfrom_m = 0\nto_m = 100\nseverity = "critical"\naddress = 12\n'
PATH = '[[zones]]\nname = "Path"\nfrom_m = 101\nto_m = 150\n'
SHED = '[[zones]]\nname = "Shed"\nfrom_m = 280\nto_m = 310\n'
CONSOLE = "[console]\nport = 0\n"

pytestmark = pytest.mark.usefixtures("no_waiting")


def scada_site(folder, output, *tables):
    (folder / "in").mkdir(exist_ok=True)
    (folder / "route.csv").write_text("distance_m,lat,lon,kp\n0,60,10,4\n1000,60.0089,10,5\n")
    return site_file(folder, f'route = "route.csv"\n{"".join(tables)}{FOLDER}silence_s = 9999\n[[outputs]]\n{output}\n')


class Master(ModbusTcpClient):
    def __init__(self, port):
        super().__init__("127.0.0.1", port=port, retries=0)
        wait_for(self.connect)
        wait_for(lambda: not self.read_input_registers(0).isError())

    def bit(self, address):
        return self.read_discrete_inputs(address).bits[0]

    def words(self, address, count=10):
        return self.read_input_registers(address, count=count).registers


def end_all(monitor):
    with monitor.service.lock:
        monitor.service.trackers[None].end_all_but([])
    monitor.service.save()


def test_modbus_shows_a_dig_until_it_is_acknowledged_and_never_green_for_unheard_fibre(
    tmp_path, recording, monkeypatch
):
    port = free_port()
    site = scada_site(tmp_path, f'modbus = "tcp://127.0.0.1:{port}"', YARD, SHED, CONSOLE)
    with running(site) as monitor, Master(port) as master:
        assert not master.bit(12) and not master.bit(5012), "nothing has been heard yet"
        write_files(tmp_path / "in", recording, only=range(3))
        examined(monitor, 30)
        wait_for(lambda: master.bit(12) and master.bit(10_000))
        in_alarm, watched, severity, code, _, metres, _, kp_m, _, fibre = master.words(1120)
        assert (in_alarm, watched, severity, code, fibre) == (1, 1, 4, 3, 0)
        assert metres == pytest.approx(60, abs=4) and kp_m - metres == pytest.approx(4000, abs=1)
        assert master.read_holding_registers(1120, device_id=7).registers == [1] and master.read_coils(12).bits[0]
        assert master.words(1000, 4) == [0, 1, 0, 0] and master.words(10, 4) == [1, 1, 3, 1]
        assert master.write_register(1120, 0).isError() and master.write_coil(12, False).isError() and master.bit(12)

        cut = recording.cut(6000, 8000)
        write_files(tmp_path / "in" / "cut", replace(cut, samples=cut.samples * (cut.layout.positions_m < 250)))
        wait_for(lambda: master.words(100, 2) == [1, 0])
        assert master.bit(5012) and not master.bit(5000) and master.bit(10_001)

        monkeypatch.setattr(state, "STALE_S", 0.7)
        with monitor.service.lock:  # the monitor hangs
            wait_for(lambda: not master.bit(5012))
            (counter,) = master.words(0, 1)
            monitor.stop.wait(0.6)
            assert master.words(0, 1) == [counter]
        wait_for(lambda: master.words(0, 1) != [counter] and master.bit(5012))


def test_a_slow_poller_misses_no_zone_and_a_restart_forgets_none(tmp_path):
    port = free_port()
    with running(scada_site(tmp_path, f'syslog = "udp://127.0.0.1:{port}"', YARD, PATH, SHED, CONSOLE)) as monitor:
        hear(monitor.service, walker(290, 290, 5, "from before"))
        end_all(monitor)
    site = scada_site(tmp_path, f'modbus = "tcp://127.0.0.1:{port}"', YARD, PATH, SHED, CONSOLE)
    with running(site) as monitor:
        hear(monitor.service, walker(140, 140, 5))
        hear(monitor.service, walker(140, 50, 65))
        end_all(monitor)
    with running(site) as monitor, Master(port) as master:
        assert [master.bit(address) for address in (12, 0, 1)] == [True, True, False]
        scada_site(tmp_path, f'modbus = "tcp://127.0.0.1:{port}"', YARD.replace("Yard/1", "Depot"), PATH, SHED, CONSOLE)
        wait_for(lambda: "Depot" in monitor.service.surroundings.snapshot.zones_watched)
        monitor.stop.wait(0.2)
        assert master.bit(12), "renaming a zone does not answer its alarm"
        monitor.service.act("w", "acknowledge", "Ola")
        wait_for(lambda: not master.bit(12) and not master.bit(0))


def test_with_no_console_a_zone_clears_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(board, "UNANSWERABLE_S", 1)
    port = free_port()
    with running(scada_site(tmp_path, f'modbus = "tcp://127.0.0.1:{port}"', YARD)) as monitor, Master(port) as master:
        hear(monitor.service, walker(50, 50, 5))
        end_all(monitor)
        wait_for(lambda: master.bit(12))
        wait_for(lambda: not master.bit(12), 10)


def test_modbus_answers_only_those_that_are_allowed(tmp_path):
    port = free_port()
    site = scada_site(tmp_path, f'modbus = "tcp://127.0.0.1:{port}"\nallow = "10.1.0.0/16"', YARD)
    with running(site), ModbusTcpClient("127.0.0.1", port=port, retries=0, timeout=1) as master:
        wait_for(master.connect)
        with pytest.raises((ModbusException, OSError)):
            master.read_discrete_inputs(12)


def test_addresses_never_move(tmp_path, run):
    def checked(*zones):
        outcome = run("monitor", scada_site(tmp_path, 'modbus = "tcp://127.0.0.1:5020"', *zones), "--check")
        rows = [line.split() for line in outcome.out.splitlines() if line.startswith("Zone ")]
        return {row[1]: int(row[2]) for row in rows} or outcome.err

    assert checked(YARD, SHED) == {"Yard/1": 12, "Shed": 0}
    assert checked(PATH, YARD) == {"Yard/1": 12, "Path": 1}
    assert "already the address of 'Path'" in checked(PATH, YARD.replace("12", "1"))
    assert json.loads((tmp_path / "north-addresses.json").read_text())["zones"]["Shed"] == 0


async def connected(client):
    for _ in range(600):
        try:
            return await client.connect()
        except OSError:
            await asyncio.sleep(0.1)
    raise TimeoutError


class Events(list):
    def event_notification(self, event):
        self.append(event)


async def until(condition):
    async with asyncio.timeout(20):
        while not await condition():
            await asyncio.sleep(0.05)


def test_opc_ua_needs_its_sign_in_shows_state_raises_events_and_takes_no_writes(tmp_path, monkeypatch):
    for name in ("server", "client"):
        command = f"openssl req -x509 -newkey rsa:2048 -nodes -keyout {name}-key.pem -out {name}.pem -subj /CN={name}"
        subprocess.run(
            [*command.split(), "-addext", f"subjectAltName=URI:urn:{name}"], cwd=tmp_path, capture_output=True
        )
    monkeypatch.setenv("KEY", "hunter2")
    address = f"opc.tcp://127.0.0.1:{free_port()}"
    output = f'opcua = "{address}"\ncertificate = "server.pem"\nprivate_key = "server-key.pem"\nusername = "admin"\npassword_env = "KEY"'  # noqa: E501

    async def client_with(password):
        client = Client(address, timeout=30)
        client.application_uri = "urn:client"
        if password:
            client.set_user("admin")
            client.set_password(password)
        own = [tmp_path / "client.pem", tmp_path / "client-key.pem"]
        await client.set_security(SecurityPolicyBasic256Sha256, *own, server_certificate=tmp_path / "server.pem")
        return client

    async def visit(monitor):
        await connected(client := await client_with("hunter2"))
        for refused in (await client_with("wrong"), await client_with(None), Client(address)):
            with pytest.raises(ua.UaError):
                await refused.connect()
        zones = await client.nodes.objects.get_child_from_string("/2:daswatch/2:Zones")
        (yard,) = await zones.get_children()
        values = {(await one.read_browse_name()).Name: one for one in await yard.get_children()}
        assert (await yard.read_browse_name()).Name == "Yard/1" and not await values["InAlarm"].read_value()
        assert math.isnan(await values["Kp"].read_value()) and not await values["Watched"].read_value()

        events = Events()
        kind = await client.nodes.base_event_type.get_child_from_string("/2:AlarmEventType")
        await (await client.create_subscription(50, events)).subscribe_events(client.nodes.server.nodeid, [kind.nodeid])
        hear(monitor.service, Event("digging", at(0), at(5), 50, 50, id="d", score=0.9, opened=at(0)))
        await until(values["InAlarm"].read_value)
        shown = [await values[name].read_value() for name in ("Class", "Severity", "Kp")]
        assert shown == ["digging", "critical", 4.05]
        with pytest.raises(ua.UaError):
            await values["InAlarm"].write_value(False)
        with pytest.raises(ua.UaError):
            await client.delete_nodes([yard])

        monitor.service.act("d", "acknowledge", "Ola")
        scada_site(tmp_path, output, PATH)
        await until(lambda: asyncio.sleep(0, len(events) >= 2))
        assert [(one.AlarmId, one.Revision, one.Change, one.Severity) for one in events[:2]] == [
            ("d", 1, "opened", 1000),
            ("d", 2, "acknowledged", 1000),
        ]

        async def has_only_the_path():
            return [one.nodeid.Identifier for one in await zones.get_children()] == ["daswatch/Zones/Path"]

        await until(has_only_the_path)
        await client.disconnect()

    with running(scada_site(tmp_path, output, YARD)) as monitor:
        asyncio.run(visit(monitor))
