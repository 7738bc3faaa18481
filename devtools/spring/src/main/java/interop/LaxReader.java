package interop;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import org.apache.avro.NameValidator;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.io.DecoderFactory;

/** Reads each datum of a file with its schema, which it parses with the options of Confluent's deserializer. */
public final class LaxReader {
    private LaxReader() {}

    /** The arguments are the file and the reader's schema. */
    public static void main(String[] args) throws IOException {
        Schema reader = new Schema.Parser().parse(args[1]);
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            if (!line.startsWith("#")) {
                String[] datumAndSchema = line.split(" ", 2);
                System.out.println("read: " + read(HexFormat.of().parseHex(datumAndSchema[0]), datumAndSchema[1], reader));
            }
        }
    }

    private static Object read(byte[] datum, String schema, Schema reader) {
        try {
            Schema writer = new Schema.Parser(NameValidator.NO_VALIDATION).setValidateDefaults(false).parse(schema);
            return new GenericDatumReader<>(writer, reader).read(null, DecoderFactory.get().binaryDecoder(datum, null));
        } catch (IOException | RuntimeException error) {
            return error + " for " + schema;
        }
    }
}
