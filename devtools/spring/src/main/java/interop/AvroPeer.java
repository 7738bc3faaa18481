package interop;

import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Reads two samples with Java's Avro, then writes two: one with the id as a prefix, and one with it in a header. */
public final class AvroPeer {
    private static final String HEADER = "__value_schema_id";

    private final GenericData data = new GenericData();
    private final Schema money;
    private final Schema schema;
    private final byte[] mark;

    private AvroPeer(File folder, int id) throws IOException {
        Schema.Parser parser = new Schema.Parser();
        money = parser.parse(new File(folder, "money.avsc"));
        schema = parser.parse(new File(folder, "sample.avsc"));
        mark = ByteBuffer.allocate(5).put((byte) 0).putInt(id).array();
        List.of(new Conversions.DecimalConversion(), new Conversions.UUIDConversion(),
                new TimeConversions.DateConversion(), new TimeConversions.TimeMicrosConversion(),
                new TimeConversions.TimestampMillisConversion(), new TimeConversions.TimestampMicrosConversion(),
                new TimeConversions.LocalTimestampMillisConversion()).forEach(data::addLogicalTypeConversion);
    }

    /** The arguments are the brokers, the topic, the schemas' folder and the schema's id. */
    public static void main(String[] args) throws Exception {
        AvroPeer peer = new AvroPeer(new File(args[2]), Integer.parseInt(args[3]));
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(List.of(new TopicPartition(args[1], 0)));
            consumer.seekToBeginning(consumer.assignment());
            for (int seen = 0; seen < 2; ) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(peer.read(record));
                    seen++;
                }
            }
        }
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.send(new ProducerRecord<>(args[1], peer.encode(peer.mark))).get();
            ProducerRecord<byte[], byte[]> bare = new ProducerRecord<>(args[1], peer.encode(new byte[0]));
            bare.headers().add(HEADER, peer.mark);
            producer.send(bare).get();
        }
    }

    private String read(ConsumerRecord<byte[], byte[]> record) throws IOException {
        Header header = record.headers().lastHeader(HEADER);
        byte[] value = record.value();
        int start = header == null ? mark.length : 0;
        ByteBuffer named = header == null ? ByteBuffer.wrap(value, 0, start) : ByteBuffer.wrap(header.value());
        Object event = new GenericDatumReader<>(schema, schema, data)
                .read(null, DecoderFactory.get().binaryDecoder(value, start, value.length - start, null));
        // Avro's own comparison refuses logical types.
        boolean isSame = named.equals(ByteBuffer.wrap(mark)) && event.toString().equals(sample().toString());
        return (header == null ? "prefix: " : "header: ") + (isSame ? "the same" : event + " is not " + sample());
    }

    private byte[] encode(byte[] prefix) throws IOException {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        out.write(prefix);
        var encoder = EncoderFactory.get().blockingBinaryEncoder(out, null);
        new GenericDatumWriter<>(schema, data).write(sample(), encoder);
        encoder.flush();
        return out.toByteArray();
    }

    private GenericRecord money(long cents) {
        return new GenericRecordBuilder(money).set("cents", cents).build();
    }

    private GenericRecord sample() {
        Schema line = schema.getField("lines").schema().getElementType();
        return new GenericRecordBuilder(schema)
                .set("note", "gr\u00fc\u00df \ud83d\udce6")
                .set("nothing", null)
                .set("choices", List.of(-7, "seven", money(700)))
                .set("colour", new GenericData.EnumSymbol(schema.getField("colour").schema(), "GREEN"))
                .set("lines", List.of(new GenericRecordBuilder(line).set("price", money(Long.MIN_VALUE)).build()))
                .set("stock", Map.of("berlin", 1.5))
                .set("blob", ByteBuffer.wrap(new byte[] {0, -1}))
                .set("digest", new GenericData.Fixed(schema.getField("digest").schema(), new byte[] {1, 2, 3}))
                .set("amount", new BigDecimal("-123.45"))
                .set("rate", new BigDecimal("0.128"))
                .set("id", UUID.fromString("550e8400-e29b-41d4-a716-446655440000"))
                .set("day", LocalDate.parse("1969-12-31"))
                .set("time", LocalTime.parse("00:00:01.000002"))
                .set("at", Instant.parse("2023-11-14T22:13:20.123Z"))
                .set("exactly_at", Instant.parse("2023-11-14T22:13:20.123456Z"))
                .set("local", LocalDateTime.parse("2023-11-14T22:13:20"))
                .build();
    }
}
