use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn knowing(secret: &str) -> Redactor {
    Redactor::default().with_value(secret)
}

fn secrets_knowing(secret: &str) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.add(&knowing(secret));
    secrets
}

fn streamed(redactor: &Redactor, deltas: impl IntoIterator<Item = String>) -> Vec<String> {
    let stream = StreamRedactor::new(redactor.clone());
    let mut tail = StreamTail::default();
    let mut shown: Vec<String> = deltas.into_iter().collect();
    shown.iter_mut().for_each(|delta| stream.filter(&mut tail, delta));
    shown.extend(stream.finish(&mut tail));
    shown
}

/// `text` in a URL or a form, as an encoder writes it that makes one of `choices` for each kind of character.
fn url_encoded(text: &str, choices: &[u8]) -> String {
    let encoded = |c: char| {
        let bytes = c.to_string().into_bytes().into_iter();
        match choices[c as usize % choices.len()] {
            0 if c != '%' => c.to_string(),
            1 if c == ' ' => "+".to_owned(),
            2 => bytes.map(|byte| format!("%{byte:02x}")).collect(),
            _ => bytes.map(|byte| format!("%{byte:02X}")).collect(),
        }
    };
    text.chars().map(encoded).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_secret_goes_in_any_mix_of_url_encoding_and_json_around_it(
        middle in r#"[a-f0-9 +/=&%"\\né😀]{4,20}"#,
        choices in prop::collection::vec(0..4_u8, 1..9),
        json_layers in 0..3,
    ) {
        let secret = format!("MARK{middle}MARK");
        let mut echo = format!("?p={}&q", url_encoded(&secret, &choices));
        let mut expected = "?p=[redacted]&q".to_owned();
        for _ in 0..json_layers {
            echo = json!([echo]).to_string();
            expected = json!([expected]).to_string();
        }
        prop_assert_eq!(&knowing(&secret).redact(&echo), &expected);
        // A stream may show a long secret's first letter.
        let shown = streamed(&knowing(&secret), echo.chars().map(String::from)).concat();
        prop_assert_eq!(shown.replace("M[", "["), expected);
    }

    #[test]
    fn any_split_gives_the_text_that_redacting_it_whole_does(
        pieces in prop::collection::vec(r"s|sk|k|-|é|1|\.|%|2|D|d|\\|n|u00e9|sk-é1|4711| ", 0..40),
    ) {
        let redactor = knowing("sk-é1").with_value("sk-").with_value("4711");
        let whole = pieces.concat();
        prop_assert_eq!(streamed(&redactor, pieces).concat(), redactor.redact(&whole));
    }

    #[test]
    fn a_long_secret_is_found_however_the_deltas_fall(
        pieces in prop::collection::vec("s|sk|k|-|%2D|0123456789|k-0123456789|sk-0123456789|é| s| |", 0..40),
    ) {
        let redactor = knowing("sk-0123456789");
        let whole = redactor.redact(&pieces.concat()).into_owned();
        // A stream may show a long secret's first letter.
        prop_assert_eq!(streamed(&redactor, pieces).concat().replace('s', ""), whole.replace('s', ""));
    }

    #[test]
    fn json_stays_valid_and_a_sealed_value_opens_as_it_was_or_not_at_all(
        secret in r#"[n42e.",:\\ -]{1,4}"#,
        texts in prop::collection::vec(r#"[n42e.",:\\ \n-]{0,8}"#, 0..4),
        numbers in prop::collection::vec(prop::sample::select(vec![42.0, -4.0, 2.4e42, 0.42]), 0..4),
    ) {
        let value = json!({"texts": texts, "numbers": numbers, "whole": [4, 42, -42, null]});
        let written = value.to_string();
        prop_assert!(serde_json::from_str::<Value>(&knowing(&secret).redact(&written)).is_ok());
        if let Some(sealed) = Sealed::new(&value, &knowing(&secret)) {
            prop_assert_eq!(sealed.open(&secrets_knowing(&secret)), serde_json::from_str(&written).ok());
        }
    }
}

#[test]
fn the_escapes_of_common_languages_go() {
    let redactor = knowing("pä\"s/s&😀");
    for echo in [
        r#"pä\"s/s&😀"#,
        r#"p\u00e4\"s\/s&\ud83d\ude00"#,
        r#"p\u00E4\u0022s/s\u0026\uD83D\uDE00"#,
        r#"pä\\\"s/s&😀"#,
        r#"p\u{e4}\"s/s&\u{1f600}"#,
        r#"p\xc3\xa4"s/s&\xf0\x9f\x98\x80"#,
        r#"pä\"s/s\&😀"#,
        "p%25C3%25A4%2522s%252Fs%2526😀",
    ] {
        assert_eq!(redactor.redact(&format!("<{echo}>")), "<[redacted]>", "{echo}");
    }
}

#[test]
fn a_sign_before_a_secret_does_not_hide_it() {
    assert_eq!(knowing("41cafe-0123456789").redact("100%41cafe-0123456789"), "100%[redacted]");
    assert_eq!(knowing("new-0123456789").redact(r"C:\new-0123456789"), r"C:\[redacted]");
}

#[test]
fn base64_keeps_none_of_a_secrets_characters_wherever_it_stands() {
    for alphabet in [base64_simd::STANDARD, base64_simd::URL_SAFE_NO_PAD] {
        for secret in ["?>?>?>", "?>?>?>~", "?>?>?>~ü"] {
            for (before, after) in (0..3).flat_map(|before| (0..3).map(move |after| (before, after))) {
                let text = alphabet.encode_to_string(["u".repeat(before), secret.into(), "v".repeat(after)].concat());
                let clean = knowing(secret).redact(&text).into_owned();
                let (start, end) = clean.trim_end_matches('=').split_once(REDACTED).unwrap();
                assert_eq!(start.len(), (before * 4).div_ceil(3));
                assert!(end.len() <= (after * 4).div_ceil(3) + 1);
            }
        }
    }
    assert_eq!(knowing("471").redact("NDcx"), "NDcx");
}

#[test]
fn the_parts_that_give_a_value_away_go_on_their_own() {
    for (value, part) in [
        ("  padded-value\r\n", "padded-value"),
        ("-----BEGIN-----\r\nMIIEvQIBADANBgkqhkiG9w0\r\nend\r\n", "MIIEvQIBADANBgkqhkiG9w0"),
        ("Bearer t0k", "t0k"),
        ("postgres://ada:p%40ss@db/shop", "p@ss"),
        ("postgres://ada:p%40ss@db/shop", "p%40ss"),
        ("redis://:pw1@cache:6379", "pw1"),
        ("postgres://ada:a/b#c-1@db/shop", "a/b#c-1"),
        ("mongodb://ada:hunter2@one:1,two:2/shop", "hunter2"),
        ("jdbc:postgresql://db/shop?user=ada&password=hunter2", "hunter2"),
        ("https://ghp_0123456789abcdef@example.com/repo", "ghp_0123456789abcdef"),
        ("https://example.com/hook?sig=0123456789%2Fabcdef", "0123456789/abcdef"),
        ("host=db user=ada password='hunter two'", "hunter two"),
        ("Server=db;Uid=ada;Pwd=hunter2", "hunter2"),
        ("postgres://ada:123#hunter@db/shop", "123#hunter"),
        ("ada:hunter2@tcp(db:3306)/shop", "hunter2"),
        ("ada:hunter2", "hunter2"),
        (r#"{"keys": ["correct-horse-battery"]}"#, "correct-horse-battery"),
        ("https://example.com/services/T0/Zq8xK2mV9pLw4", "Zq8xK2mV9pLw4"),
        ("it's  ä&Zq8xK2mV9pLw4", "Zq8xK2mV9pLw4"),
        (r#"{"type":"account","auth":{"private_key":"BEGIN\nMIIEvQIBADANBg\nEND"}}"#, "MIIEvQIBADANBg"),
    ] {
        assert_eq!(knowing(value).redact(&format!("ada <{part}> db end")), "ada <[redacted]> db end", "{value}");
    }
}

#[test]
fn a_short_value_goes_only_where_it_stands_alone() {
    for (secret, kept) in [
        ("42", "14200 a42f 3.42 42.5 12:42:07 2027-01-42 é42"),
        ("ann", "planning, annual"),
        ("142000", "1420001"),
        ("shop-1", "shop-12"),
        ("-", "a - b"),
        (" \n", "a \n b"),
    ] {
        assert_eq!(knowing(secret).redact(kept), kept);
    }
    for text in
        ["42", "pin 42.", "shop-42", "t_42", "/42/7", "41,42,43", r"a\n42", "pin%3D42", "是42的", "\x1b[1;31m42"]
    {
        assert_eq!(knowing("42").redact(text), text.replace("42", REDACTED));
    }
    assert_eq!(knowing("hunter2").redact("mysql -phunter2"), "mysql -p[redacted]");
}

#[test]
fn json_text_stays_valid_and_keeps_all_else_as_written() {
    let text = "{ \"42\": [42, -42, 14200, 1.10, 123456789012345678901234567890, \"no. 42\"] }\n[42]";
    let clean = r#"{ "[redacted]": ["[redacted]", "[redacted]", 14200, 1.10, 123456789012345678901234567890, "no. [redacted]"] }"#;
    assert_eq!(knowing("42").redact(text), format!("{clean}\n[\"[redacted]\"]"));
    assert_eq!(knowing(r#"{"pin": 4711}"#).redact(r#"[{"pin": 4711}]"#), r#"[{"[redacted]": "[redacted]"}]"#);
    assert_eq!(knowing("true").redact("[true]"), "[true]");
}

#[test]
fn a_json_value_loses_secrets_in_keys_strings_and_numbers() {
    let mut value = json!({"4711": [4711, "pin 4711"], "other": 47110});
    assert!(knowing("4711").redact_json(&mut value));
    assert_eq!(value, json!({"[redacted]": ["[redacted]", "pin [redacted]"], "other": 47110}));
}

#[test]
fn overlapping_secrets_leave_nothing_of_either() {
    let redactor = knowing("0123456789abcdef").with_value("abcdefghijklmnop");
    assert_eq!(redactor.redact("<0123456789abcdefghijklmnop>"), "<[redacted][redacted]>");
}

#[test]
fn a_key_is_removed_unless_it_is_a_placeholder_and_a_word_stays_in_the_models_text() {
    let with_key = |key| Redactor::default().with_api_key(key);
    assert!(with_key("ollama").is_empty() && with_key("EMPTY").is_empty() && with_key("x").is_empty());
    assert_eq!(with_key("sesame").redact("bad key sesame"), "bad key [redacted]");
    assert!(with_key("sesame").for_model_text().is_empty() && knowing("4711").for_model_text().is_empty());
    assert!(!with_key("sk-1234").for_model_text().is_empty());
}

#[test]
fn a_variable_is_a_credential_by_the_end_of_its_name() {
    let is_secret = |name| !Redactor::default().with_variable(name, "0123456789abcdef").is_empty();
    assert!(["SHOP_TOKEN", "apiKey", "DB_PASS", "PGPASSWORD", "AWS_CREDENTIALS"].into_iter().all(is_secret));
    assert!(!["TOKEN_URL", "KEY_FILE", "COUNTRY_CODE", "prompt_cache_key"].into_iter().any(is_secret));
}

#[test]
fn a_stream_shows_a_first_letter_at_once_and_holds_the_rest_back() {
    let deltas = ["key: s", "k-01234", "56789abcdef."].map(String::from);
    assert_eq!(streamed(&knowing("sk-0123456789abcdef"), deltas), ["key: s", "", "[redacted]."]);
}

/// Quadratic work on these would take hours.
#[test]
fn text_that_is_all_near_misses_or_all_escapes_is_read_to_its_end() {
    let redactor = knowing(&("a".repeat(2_000) + "b")).with_value("42");
    for (piece, expected) in [("a", "a"), ("\\", "\\"), ("%25", "%25"), ("42", "42"), ("%34%32 ", "[redacted] ")] {
        assert!(redactor.redact(&piece.repeat(100_000)) == expected.repeat(100_000), "{piece}");
    }
}

#[test]
fn a_sealed_value_holds_no_secret_and_opens_only_with_the_same_one() {
    const SECRET: &str = "a b/c+d\"MARK-0123";
    let value = json!([SECRET, "a+b%2fc%2bd%22MARK-0123", "a%20b/c%2Bd%22MARK-0123", json!([SECRET]).to_string()]);
    let stored = json!(Sealed::new(&value, &knowing(SECRET)).unwrap()).to_string();
    assert!(!stored.contains("MARK"), "{stored}");
    let sealed: Sealed = serde_json::from_str(&stored).unwrap();
    assert_eq!(sealed.open(&secrets_knowing(SECRET)), Some(value));
    assert_eq!(sealed.open(&secrets_knowing("a b/c+d\"MARK-0124")), None);
    assert!(Sealed::new(&json!("%61 b/c+d\"MARK-0123"), &knowing(SECRET)).is_none());
}

#[test]
fn a_pins_fingerprint_cannot_be_tested_without_the_agents_long_secret() {
    let with_key = |pin, key| {
        let mut secrets = secrets_knowing(pin);
        secrets.set_api_key(Secret::from(key));
        secrets
    };
    let own = with_key("4711", "sk-0123456789abcdefghij");
    let sealed = Sealed::new(&json!([4711]), &own.everywhere).unwrap();
    assert_eq!(sealed.open(&own), Some(json!([4711])));
    assert_eq!(sealed.open(&with_key("4712", "sk-0123456789abcdefghij")), None);
    // These stand for a reader of the store who has guessed the PIN.
    assert_eq!(sealed.open(&with_key("4711", "sk-another-0123456789abc")), None);
    assert_eq!(sealed.open(&secrets_knowing("4711")), None);
}

#[test]
fn a_value_that_format_1_sealed_still_opens() {
    let stored = json!(["[\"", {"key": "shop", "spelling": 1}, "\",\"YWRhOn", {"key": "shop", "spelling": 16, "joints": [0, 7, 1]}, "Q==\"]"]);
    let mut secrets = Secrets::default();
    secrets.insert("shop".to_owned(), "token/a-1".into());
    let sealed: Sealed = serde_json::from_value(stored).unwrap();
    assert_eq!(sealed.open(&secrets), Some(json!(["token%2Fa-1", "YWRhOnRva2VuL2EtMQ=="])));
}

#[test]
fn a_url_loses_its_credentials_and_nothing_else() {
    for (url, bare) in [
        ("http://Host:80", "http://Host:80"),
        ("http://ada:p@ss@host:8080", "http://host:8080"),
        ("https://host/v1/@team?key=k#part", "https://host/v1/@team"),
        ("ada:pass@host/v1", REDACTED),
    ] {
        assert_eq!(without_credentials(url), bare);
    }
}

#[test]
fn a_databases_url_loses_only_its_password() {
    for (url, bare) in [
        ("postgres://ada:p%40ss@db:5432/shop?sslmode=require", Some("postgres://ada@db:5432/shop?sslmode=require")),
        ("postgres:///shop?host=/run&password=pw", Some("postgres:///shop?host=/run")),
        ("postgres://ada:12/pw@db/shop", None),
        ("postgres://ada:pw@one:1,two:2/shop", None),
    ] {
        assert_eq!(without_password(url).as_deref(), bare);
    }
}
