# shellcheck shell=bash
# The certificates that the servers show and accept. Nothing outside the tests should trust them.

CERTIFICATES=$STATE/certificates

# The fault run's servers do without.
offers_tls() { [[ $SERVER_SET == "$DEV" ]]; }

need_certificates() {
  if [[ -f $CERTIFICATES/.made && -f $CERTIFICATES/revoked.crl ]]; then return; fi
  need_program openssl
  rm -rf "$CERTIFICATES"
  mkdir "$CERTIFICATES"
  step certificates "making certificates" make_certificates
  touch "$CERTIFICATES/.made"
}

make_certificates() (
  local authority=('basicConstraints=critical,CA:TRUE' 'keyUsage=critical,keyCertSign,cRLSign')
  local leaf=(basicConstraints=CA:FALSE 'keyUsage=critical,digitalSignature,keyEncipherment'
    authorityKeyIdentifier=keyid)
  # No IP address for the server, so that connecting to 127.0.0.1 shows a host name mismatch.
  # The CAs' keys go, so that nothing else can be signed with them.
  cd "$CERTIFICATES" &&
    make_certificate ca "oncebox test CA" ca "${authority[@]}" &&
    make_certificate other-ca "unrelated test CA" other-ca "${authority[@]}" &&
    make_certificate server localhost ca "${leaf[@]}" extendedKeyUsage=serverAuth subjectAltName=DNS:localhost &&
    make_certificate client oncebox ca "${leaf[@]}" extendedKeyUsage=clientAuth &&
    revoke_server_certificate &&
    openssl rsa -in client.key -aes256 -passout pass:oncebox-secret -out encrypted.key &&
    openssl pkcs12 -export -in client.pem -inkey client.key -out client.p12 -passout pass: \
      -keypbe AES-256-CBC -certpbe AES-256-CBC -macalg sha256 &&
    chmod 600 ./*.key client.p12 &&
    rm ./*.csr ca.key other-ca.key
)

# Writes revoked.crl, which only a test of revocation uses.
revoke_server_certificate() {
  local authority=(ca -config revocation.cnf -cert ca.pem -keyfile ca.key)
  printf '%s\n' '[ca]' default_ca=own '[own]' database=revocation.txt default_md=sha256 >revocation.cnf &&
    touch revocation.txt &&
    openssl "${authority[@]}" -revoke server.pem &&
    openssl "${authority[@]}" -gencrl -crldays 7300 -out revoked.crl &&
    rm revocation.*
}

# make_certificate <file name> <common name> <signer's file name> <extensions...>
make_certificate() {
  local signer=(-CA "$3.pem" -CAkey "$3.key")
  if [[ $3 == "$1" ]]; then signer=(-signkey "$1.key"); fi
  # A configuration of our own, since the machine's may be missing or add extensions.
  openssl req -new -newkey rsa:2048 -nodes -subj "/CN=$2" -keyout "$1.key" -out "$1.csr" \
    -config <(printf '%s\n' '[req]' distinguished_name=name '[name]') &&
    openssl x509 -req -in "$1.csr" -out "$1.pem" "${signer[@]}" -sha256 -days 7300 \
      -set_serial "0x$(openssl rand -hex 16)" -extfile <(printf '%s\n' subjectKeyIdentifier=hash "${@:4}")
}
