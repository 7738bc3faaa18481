package dev;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.avro.SchemaBuilder;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.beans.factory.annotation.Value;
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
    private final String insertIntoInbox;

    Registrations(JdbcTemplate database, TransactionTemplate transaction, @Value("${spring.datasource.url}") String url) {
        this.database = database;
        this.transaction = transaction;
        this.insertIntoInbox = url.startsWith("jdbc:mysql:")
                ? "INSERT IGNORE INTO inbox VALUES ('spring', ?)"
                : "INSERT INTO inbox VALUES ('spring', ?) ON CONFLICT DO NOTHING";
    }

    public static void main(String[] args) {
        SpringApplication.run(Registrations.class, args);
    }

    @KafkaListener(topics = "${topic}", groupId = "${topic}-spring", concurrency = "12", autoStartup = "#{!${bulk}}")
    void handle(ConsumerRecord<byte[], byte[]> record) {
        String id = id(record);
        GenericRecord event = decode(record);
        transaction.executeWithoutResult(status -> {
            if (database.update(insertIntoInbox, id) == 1) {
                createUser(event);
            }
        });
    }

    /** Takes what one poll returns, which by default is up to 500 records. Only for PostgreSQL. */
    @KafkaListener(topics = "${topic}", groupId = "${topic}-spring", concurrency = "12", autoStartup = "${bulk}",
            batch = "true")
    void handleAll(List<ConsumerRecord<byte[], byte[]>> records) {
        String[] ids = records.stream().map(Registrations::id).toArray(String[]::new);
        transaction.executeWithoutResult(status -> {
            Set<String> unseen = new HashSet<>(database.queryForList(
                    "INSERT INTO inbox SELECT 'spring', unnest(?) ON CONFLICT DO NOTHING RETURNING id",
                    String.class, (Object) ids));
            List<GenericRecord> events = new ArrayList<>();
            for (int place = 0; place < ids.length; place++) {
                if (unseen.remove(ids[place])) {
                    events.add(decode(records.get(place)));
                }
            }
            createUsers(events);
        });
    }

    private static String id(ConsumerRecord<byte[], byte[]> record) {
        return new String(record.headers().lastHeader("id").value(), StandardCharsets.UTF_8);
    }

    private GenericRecord decode(ConsumerRecord<byte[], byte[]> record) {
        byte[] value = record.value();
        try {
            return reader.read(
                    null, DecoderFactory.get().binaryDecoder(value, PREFIX_BYTES, value.length - PREFIX_BYTES, null));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private void createUsers(List<GenericRecord> events) {
        long[] requests = events.stream().mapToLong(event -> (Long) event.get("request_id")).toArray();
        String[] emails = events.stream().map(event -> event.get("email").toString()).toArray(String[]::new);
        String[] names = events.stream().map(event -> event.get("name").toString()).toArray(String[]::new);
        database.update("INSERT INTO app_user (request_id, email, name) SELECT * FROM unnest(?, ?, ?)",
                requests, emails, names);
        database.update("UPDATE registration_request SET status = 'SUCCESS', reason = NULL WHERE id = ANY (?)",
                (Object) requests);
    }

    private void createUser(GenericRecord event) {
        Object request = event.get("request_id");
        database.update("INSERT INTO app_user (request_id, email, name) VALUES (?, ?, ?)",
                request, event.get("email").toString(), event.get("name").toString());
        database.update("UPDATE registration_request SET status = 'SUCCESS', reason = NULL WHERE id = ?", request);
    }
}
