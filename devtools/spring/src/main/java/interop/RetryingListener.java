package interop;

import java.nio.charset.StandardCharsets;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.jdbc.autoconfigure.DataSourceAutoConfiguration;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.scheduling.annotation.EnableScheduling;

/** A listener that a team is about to replace. A record's text says how it fares. */
@EnableScheduling
@EnableAutoConfiguration(exclude = DataSourceAutoConfiguration.class)
public class RetryingListener {
    public static void main(String[] args) {
        SpringApplication.run(RetryingListener.class, args);
    }

    @RetryableTopic(
            attempts = "3",
            backOff = @BackOff(delay = 200, multiplier = 3000, maxDelay = 600_000),
            exclude = IllegalArgumentException.class)
    @KafkaListener(topics = "${topic}", groupId = "${group}")
    void handle(ConsumerRecord<byte[], byte[]> record) {
        String text = new String(record.value(), StandardCharsets.UTF_8);
        boolean isRetry = record.topic().contains("-retry");
        if (text.equals("dead") && isRetry) {
            throw new IllegalArgumentException("no such account");
        }
        if (!text.equals("fine") && !(text.equals("flaky") && isRetry)) {
            throw new IllegalStateException("not yet");
        }
    }
}
