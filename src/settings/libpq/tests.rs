//! Tests the parsers without a server. `tests/postgres/libpq.rs` compares whole connections with psql's.

use proptest::prelude::*;

use super::*;
use crate::in_little_memory;

fn parsed(text: &str) -> String {
    let pairs = connection_string::parse(text).unwrap().into_iter().map(|(key, value)| format!("{key}={value}"));
    pairs.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_password_with_special_characters_hides_no_parameter() {
    for password in ["ab?cd", "a#b", "a&b=c", "a:b", "a+b", "ab/cd", "12/cd", "/ab", "42/ab=", "a?b=/c", "50%", "[x"] {
        assert_eq!(
            parsed(&format!("postgres://app:{password}@db/shop?sslmode=require")),
            format!("dbname=shop host=db password={password} sslmode=require user=app")
        );
    }
}

#[test]
fn each_form_gives_libpqs_parameters() {
    for (text, expected) in [
        ("postgresql://", ""),
        ("postgres://%2Frun%2Fpg/shop", "dbname=shop host=/run/pg"),
        ("postgres://[::1]:6,b,c:7/x?ssl=true", "dbname=x host=::1,b,c port=6,,7 sslmode=require"),
        ("postgres://a:1/x?host=b&user=me@corp&passfile=/p", "dbname=x host=b passfile=/p port=1 user=me@corp"),
        ("postgres://a/x@y", "dbname=x@y host=a"),
        ("postgres:///x?host=a&port=1&host=b&port=2", "dbname=x host=a,b port=1,2"),
        (r" host = a  password='it\'s so' user=a\ b requiressl=1", "host=a password=it's so sslmode=require user=a b"),
    ] {
        assert_eq!(parsed(text), expected, "{text}");
    }
}

#[test]
fn a_mistake_is_named_and_no_part_of_a_password_is() {
    for (text, cause) in [
        ("postgres://db/shop?sslmod=require", "`sslmod` is not a parameter"),
        ("postgres://db/shop?password=a&s3cret", "the word after `password`"),
        ("postgres://app:x@s3cret@db/shop", "second `@`"),
        ("postgres://app:s3cret%00@db/shop", "NUL"),
        ("password=my s3cret", "with spaces in '...'"),
        ("password='s3cret", "closing quote"),
        ("jdbc:postgresql://db/shop?password=s3cret", "must look like"),
        ("s3cret", "must look like"),
    ] {
        let error = connection_string::parse(text).unwrap_err();
        assert!(error.contains(cause) && !error.contains("s3cret"), "{text}: {error}");
    }
}

#[test]
fn the_string_wins_over_its_service_and_that_over_the_variables() {
    let home = tempfile::tempdir().unwrap();
    let services =
        "\u{feff}[other]\r\nbad line\r\n[shop]\r\n# comment\r\nhost=service\r\nuser=service\r\n[last]\r\nport=1";
    std::fs::write(home.path().join(".pg_service.conf"), services).unwrap();
    let variables = [("PGSERVICE", "shop"), ("PGUSER", "variable"), ("PGDATABASE", "variable"), ("PGREQUIRESSL", "1")];
    let variable = |name: &str| variables.iter().find(|(it, _)| *it == name).map(|(_, value)| value.to_string());
    let found = Parameters::resolve_in("host=string", &variable, Some(home.path().into())).unwrap();
    let values = ["host", "user", "dbname", "sslmode", "port"].map(|key| found.get(key).unwrap_or("-"));
    assert_eq!(values, ["string", "service", "variable", "require", "-"]);
    assert_eq!(found.origin("sslmode"), "`sslmode` in PGREQUIRESSL");
}

#[test]
fn the_first_matching_line_of_a_password_file_counts() {
    let text = "# *:*:*:*:comment\ndb:5432:shop:other:no\n\\*:*:*:*:star\nd\\:b:*:*:app:a\\:b\\\\:rest\r\n*:*:*:*:last";
    let password = |host| files::find_password(text, [host, "5432", "shop", "app"]).unwrap();
    assert_eq!([password("d:b"), password("db")], ["a:b\\", "last"]);
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn arbitrary_text_is_parsed_or_refused_in_little_memory(
        text in "(postgres://|)(host|password|sslmode|%2|%00|é|[\\[\\]:/?@&=,'\\\\ \n*#]){0,30}"
    ) {
        if let Ok(values) = in_little_memory(|| connection_string::parse(&text)) {
            prop_assert!(values.values().map(String::len).sum::<usize>() <= 2 * text.len());
        }
        in_little_memory(|| (files::find_service(&text, "host").is_ok(), files::find_password(&text, ["host"; 4])));
    }

    #[test]
    fn any_password_survives_in_both_forms(password in "[^\0]{1,20}") {
        let encoded = percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
        let quoted = password.replace('\\', r"\\").replace('\'', r"\'");
        for text in [format!("postgres://a:{encoded}@b?sslmode=require"), format!("password='{quoted}' sslmode=require")] {
            let values = connection_string::parse(&text).unwrap();
            prop_assert_eq!([&*values["password"], &values["sslmode"]], [&*password, "require"]);
        }
    }
}
