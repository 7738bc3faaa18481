package interop;

import java.math.BigInteger;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.jdbc.autoconfigure.DataSourceAutoConfiguration;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.retrytopic.RetryTopicHeaders;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.handler.annotation.Header;

/** Prints the retry and DLT headers as Spring hands them to a listener. */
@EnableAutoConfiguration(exclude = DataSourceAutoConfiguration.class)
public class HeaderListener {
    public static void main(String[] args) {
        SpringApplication.run(HeaderListener.class, args);
    }

    @KafkaListener(topics = "${retry}", groupId = "${retry}-reader")
    void retry(
            byte[] payload,
            @Header(RetryTopicHeaders.DEFAULT_HEADER_ATTEMPTS) int attempt,
            @Header(RetryTopicHeaders.DEFAULT_HEADER_ORIGINAL_TIMESTAMP) byte[] first,
            @Header(RetryTopicHeaders.DEFAULT_HEADER_BACKOFF_TIMESTAMP) byte[] due,
            @Header(KafkaHeaders.ORIGINAL_TOPIC) String topic,
            @Header(KafkaHeaders.ORIGINAL_PARTITION) int partition,
            @Header(KafkaHeaders.ORIGINAL_OFFSET) long offset,
            @Header(KafkaHeaders.EXCEPTION_MESSAGE) String error) {
        boolean isLater = new BigInteger(due).compareTo(new BigInteger(first)) > 0;
        System.out.printf("attempt %d of %s/%d@%d from %s, due later: %b, after: %s%n",
                attempt, topic, partition, offset, new BigInteger(first), isLater, error);
    }

    @KafkaListener(topics = "${dlt}", groupId = "${dlt}-reader")
    void deadLetter(
            byte[] payload,
            @Header(KafkaHeaders.DLT_ORIGINAL_TOPIC) String topic,
            @Header(KafkaHeaders.DLT_ORIGINAL_PARTITION) int partition,
            @Header(KafkaHeaders.DLT_ORIGINAL_OFFSET) long offset,
            @Header(KafkaHeaders.DLT_ORIGINAL_TIMESTAMP) long first,
            @Header(KafkaHeaders.DLT_ORIGINAL_CONSUMER_GROUP) String group,
            @Header(KafkaHeaders.DLT_EXCEPTION_FQCN) String kind,
            @Header(KafkaHeaders.DLT_EXCEPTION_MESSAGE) String error) {
        System.out.printf("dead: %s/%d@%d from %d in %s, %s: %s%n", topic, partition, offset, first, group, kind, error);
    }
}
