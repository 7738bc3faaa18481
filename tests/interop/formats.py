"""Reads each format beside Avro values with Confluent's client, and writes it. Its argument is the topics' prefix."""

import json
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from cloudevents.core.bindings import kafka as binding
from cloudevents.core.v1.event import CloudEvent
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient, prefix_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

KAFKA = {"bootstrap.servers": os.environ["KAFKA_BROKERS"]}
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
REGISTRY = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})
PRODUCER = Producer(dict(KAFKA))


def records(topic: str, count: int) -> Iterator[Message]:
    consumer = Consumer({**KAFKA, "group.id": f"{topic}-python"})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    yield from consumer.consume(count, timeout=60)
    consumer.close()


def id_in_header(payload: bytes, context: SerializationContext, schema_id: SchemaId) -> bytes:
    # The client's own function for this needs a GUID, which the registry lacks.
    context.headers = [("__value_schema_id", schema_id.id_to_bytes())]
    return payload


def protobuf(topic: str) -> None:
    shop: Any = import_module("grpc").protos("shop.proto")
    kinds = (shop.Placed, shop.Parcel.Shipped)
    placed, shipped = (
        ProtobufDeserializer(kind, BY_TOPIC, REGISTRY)(
            record.value(), SerializationContext(topic, MessageField.VALUE, record.headers())
        )
        for kind, record in zip(kinds, records(topic, 2), strict=True)
    )
    print(f"protobuf: {placed.order} at {placed.at.ToJsonString()} by {shipped.carrier}")
    # Its schema is the file's descriptor in Base64, which the registry cannot compare with our text.
    for event, framing in (
        (shop.Placed(order=-8), id_in_header),
        (shop.Parcel.Shipped(carrier="python"), prefix_schema_id_serializer),
    ):
        context = SerializationContext(f"{topic}-python", MessageField.VALUE, [])
        serialize = ProtobufSerializer(type(event), REGISTRY, {**BY_TOPIC, "schema.id.serializer": framing})
        PRODUCER.produce(topic, serialize(event, context), headers=context.headers)


def json_schema(topic: str) -> None:
    context = SerializationContext(topic, MessageField.VALUE)
    for record in records(topic, 1):
        print(
            f"json: {JSONDeserializer(None, schema_registry_client=REGISTRY, conf=BY_TOPIC)(record.value(), context)}"
        )
    schema = REGISTRY.get_latest_version(f"{topic}-value").schema
    PRODUCER.produce(topic, JSONSerializer(schema, REGISTRY, conf=BY_TOPIC)({"note": "python"}, context))


def avro_keys(topic: str) -> None:
    context = SerializationContext(topic, MessageField.KEY)
    serialize = AvroSerializer(REGISTRY, REGISTRY.get_latest_version(f"{topic}-key").schema, conf=BY_TOPIC)
    for record in records(topic, 1):
        key = AvroDeserializer(REGISTRY, conf=BY_TOPIC)(record.key(), context)
        print(f"key: {key}, the same bytes: {serialize(key, context) == record.key()}")
    PRODUCER.produce(topic, json.dumps("python"), serialize({"id": -8}, context))


def cloud_events(topic: str) -> None:
    for record in records(topic, 2):
        headers = {name: value for name, value in dict(record.headers() or []).items() if isinstance(value, bytes)}
        event = binding.from_kafka_event(binding.KafkaMessage(headers, record.key(), record.value() or b""))
        print(f"{event.get_source()} {event.get_id()} {event.get_type()} {event.get_subject()} {event.get_data()!r}")
    # The second mode repeats the first event, which must have one effect.
    for mode, name in (
        (binding.to_binary_event, "a"),
        (binding.to_structured_event, "a"),
        (binding.to_structured_event, "b"),
    ):
        attributes = {"source": "/python", "id": name, "type": "paid", "datacontenttype": "application/json"}
        message = mode(CloudEvent(attributes, {"note": name}))
        PRODUCER.produce(topic, message.value, headers=list(message.headers.items()))


def main() -> None:
    for exchange in (protobuf, json_schema, avro_keys, cloud_events):
        exchange(f"{sys.argv[1]}-{exchange.__name__}")
    PRODUCER.flush()


if __name__ == "__main__":
    main()
