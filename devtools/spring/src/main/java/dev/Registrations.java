package dev;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.transaction.support.TransactionTemplate;

/** The registration example on Spring Kafka, with an inbox table and a thread for each partition. */
@SpringBootApplication
public class Registrations {
    private static final int PREFIX_BYTES = 5;

    private final GenericDatumReader<GenericRecord> reader = new GenericDatumReader<>(
            SchemaBuilder.record("UserRegistrationRequested").fields()
                    .requiredLong("request_id").requiredString("email").requiredString("name").endRecord());
    private final JdbcTemplate database;
    private final TransactionTemplate transaction;

    Registrations(JdbcTemplate database, TransactionTemplate transaction) {
        this.database = database;
        this.transaction = transaction;
    }

    public static void main(String[] args) {
        SpringApplication.run(Registrations.class, args);
    }

    @KafkaListener(topics = "${topic}", groupId = "${topic}-spring", concurrency = "12")
    void handle(ConsumerRecord<byte[], byte[]> record) throws IOException {
        String id = new String(record.headers().lastHeader("id").value(), StandardCharsets.UTF_8);
        byte[] value = record.value();
        GenericRecord event = reader.read(
                null, DecoderFactory.get().binaryDecoder(value, PREFIX_BYTES, value.length - PREFIX_BYTES, null));
        transaction.executeWithoutResult(status -> {
            if (database.update("INSERT INTO inbox VALUES ('spring', ?) ON CONFLICT DO NOTHING", id) == 1) {
                createUser(event);
            }
        });
    }

    private void createUser(GenericRecord event) {
        Object request = event.get("request_id");
        database.update("INSERT INTO app_user (request_id, email, name) VALUES (?, ?, ?)",
                request, event.get("email").toString(), event.get("name").toString());
        database.update("UPDATE registration_request SET status = 'SUCCESS', reason = NULL WHERE id = ?", request);
    }
}
