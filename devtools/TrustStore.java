import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;

/** Converts a PEM bundle to a trust store; keytool would take one run per certificate. */
class TrustStore {
    public static void main(String[] args) throws Exception {
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        try (var bundle = new FileInputStream(args[0])) {
            for (var certificate : CertificateFactory.getInstance("X.509").generateCertificates(bundle)) {
                store.setCertificateEntry("ca" + store.size(), certificate);
            }
        }
        try (var output = new FileOutputStream(args[1])) {
            store.store(output, "changeit".toCharArray());
        }
    }
}
