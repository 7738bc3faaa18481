"""Reads two samples with Confluent's client, then writes two and enqueues one. Its argument is the topic."""

import os
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.common.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext

SAMPLE = {
    "note": "grüß 📦",
    "nothing": None,
    "choices": [-7, "seven", {"cents": 700}],
    "colour": "GREEN",
    "lines": [{"price": {"cents": -(2**63)}}],
    "stock": {"berlin": 1.5},
    "blob": b"\x00\xff",
    "digest": b"\x01\x02\x03",
    "amount": Decimal("-123.45"),
    "rate": Decimal("0.128"),
    "id": UUID("550e8400-e29b-41d4-a716-446655440000"),
    "day": date(1969, 12, 31),
    "time": time(0, 0, 1, 2),
    "at": datetime(2023, 11, 14, 22, 13, 20, 123000, UTC),
    "exactly_at": datetime(2023, 11, 14, 22, 13, 20, 123456, UTC),
    "local": datetime.fromisoformat("2023-11-14T22:13:20"),
}
KAFKA = {"bootstrap.servers": os.environ["KAFKA_BROKERS"]}
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def read(registry: SchemaRegistryClient, topic: str) -> None:
    deserialize = AvroDeserializer(registry, conf=BY_TOPIC)
    consumer = Consumer({**KAFKA, "group.id": f"{topic}-python"})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    for record in consumer.consume(2, timeout=60):
        place = "header" if "__value_schema_id" in dict(record.headers() or []) else "prefix"
        event = deserialize(record.value(), SerializationContext(topic, MessageField.VALUE, record.headers()))
        print(f"{place}: {'the same' if event == SAMPLE else event}")
    consumer.close()


def guid_in_header(payload: bytes, context: SerializationContext, schema_id: SchemaId) -> bytes:
    # The registry has no GUIDs. The test's gate takes this one for the id.
    schema_id.guid = UUID(int=schema_id.id)
    return header_schema_id_serializer(payload, context, schema_id)


def write(registry: SchemaRegistryClient, topic: str) -> None:
    text = Path(__file__).with_name("sample.avsc").read_text(encoding="utf-8")
    schema = Schema(text, "AVRO", [SchemaReference("interop.Money", f"{topic}-money", 1)])
    producer = Producer(dict(KAFKA))
    for framing in (guid_in_header, prefix_schema_id_serializer):
        serialize = AvroSerializer(registry, schema, conf={**BY_TOPIC, "schema.id.serializer": framing})
        context = SerializationContext(topic, MessageField.VALUE, [])
        payload = serialize(SAMPLE, context)
        producer.produce(topic, payload, headers=context.headers)
    producer.flush()
    with psycopg.connect(os.environ["DATABASE_URL"]) as database:
        insert = "INSERT INTO oncebox_outbox (topic, message_key, payload) VALUES (%s, %s, %s)"
        database.execute(insert, (topic, b"from-python", payload))


def main() -> None:
    registry = SchemaRegistryClient({"url": os.environ["SCHEMA_REGISTRY_URL"]})
    read(registry, sys.argv[1])
    write(registry, sys.argv[1])


if __name__ == "__main__":
    main()
