"""Drives paho-python. The commands are listed in ../mqttdriver_test.go."""

import base64
import json
import queue
import ssl
import sys
import threading
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

options = json.loads(sys.argv[1])
version5 = options["version"] == 5
printing = threading.Lock()
# What the callbacks have heard: a failure, or "".
outcomes: queue.Queue[str] = queue.Queue()
client = mqtt.Client(
    CallbackAPIVersion.VERSION2,
    client_id=options["id"],
    clean_session=None if version5 else not options["persistent"],
    protocol=MQTTProtocolVersion(options["version"]),
    reconnect_on_failure=False,
    manual_ack=options["manual"],
)


def say(**line: object) -> None:
    with printing:
        print(json.dumps(line), flush=True)


def properties(packet: int, **values: object) -> Properties | None:
    if not version5:
        return None
    result = Properties(packet)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        if value:
            setattr(result, name, value)
    return result


def on_message(_client: object, _data: object, message: mqtt.MQTTMessage) -> None:
    fields = {
        "name": message.topic,
        "payload": base64.b64encode(message.payload).decode(),
        "qos": message.qos,
        "retain": bool(message.retain),
        "properties": dict(getattr(message.properties, "UserProperty", [])),
    }
    say(message=fields, number=message.mid)


def on_answer(_client: object, _data: object, _about: object, code: ReasonCode, _: object) -> None:
    outcomes.put(str(code) if code.is_failure else "")


def on_suback(_client: object, _data: object, _id: int, codes: list[ReasonCode], _: object) -> None:
    code = codes[0].value
    outcomes.put("" if code == options["qos"] else f"SUBACK has the code {code}")


def connect() -> str:
    client.on_message = on_message
    client.on_connect = on_answer
    client.on_publish = on_answer
    client.on_disconnect = on_answer
    client.on_subscribe = on_suback
    if options["user"]:
        client.username_pw_set(options["user"], options["password"])
    if options["transport"] == "tls" and options["ca_file"]:
        client.tls_set(options["ca_file"])
    elif options["transport"] == "tls":
        client.tls_set(cert_reqs=ssl.CERT_NONE)  # the broker signed its own certificate
    if options["will"]:
        client.will_set(options["will"], "gone", qos=1)
    client.connect(
        options["host"],
        int(options["port"]),
        clean_start=not options["persistent"] if version5 else mqtt.MQTT_CLEAN_START_FIRST_ONLY,
        properties=properties(
            PacketTypes.CONNECT, SessionExpiryInterval=3600 if options["persistent"] else 0
        ),
    )
    client.loop_start()
    if (failure := outcomes.get()) or not options["filter"]:
        return failure
    client.subscribe(options["filter"], options["qos"])
    return outcomes.get()


def obey(command: dict[str, Any]) -> str:
    if "ack" in command:
        code = client.ack(command["ack"], 1)
        return mqtt.error_string(code) if code else ""
    if message := command.get("publish"):
        pairs = list((message["properties"] or {}).items())
        client.publish(
            message["name"],
            base64.b64decode(message["payload"] or ""),
            message["qos"],
            message["retain"],
            properties(PacketTypes.PUBLISH, UserProperty=pairs),
        )
    else:
        client.disconnect()
    return outcomes.get()


say(error=connect())
for line in sys.stdin:
    say(error=obey(json.loads(line)))
