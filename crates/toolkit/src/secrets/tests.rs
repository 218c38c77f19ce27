use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn redacted(mut value: Value) -> Value {
    Secrets::default().redact(&mut value);
    value
}

fn variable(name: &str, value: &str) -> String {
    redacted(json!({ "variables": { name: value } }))["variables"][name].as_str().unwrap().into()
}

#[test]
fn masks_by_name_and_tells_the_length() {
    assert_eq!(variable("SESSION_SALT", "'zq81mmvk'"), "'<masked 8 chars>'");
    assert_eq!(variable("dbPassword", "'hunter2!'"), "'<masked 8 chars>'");
    assert_eq!(variable("cfg['api_key']", r#"0x55d0 "abc""#), r#"0x55d0 "<masked 3 chars>""#);
    assert_eq!(variable("cfg", "{'user': 'ann', 'secret': 'a b'}"), "{'user': 'ann', 'secret': '<masked 3 chars>'}");
    assert_eq!(
        variable("c", r#"Conf { password: Some("xyz"), n: 1 }"#),
        r#"Conf { password: Some("<masked 3 chars>"), n: 1 }"#
    );
    assert_eq!(
        variable("body", r#""{\"password\": \"xyz\", \"n\": 1}""#),
        r#""{\"password\": \"<masked 3 chars>\", \"n\": 1}""#
    );
}

#[test]
fn leaves_what_gives_nothing_away() {
    let visible = [
        ("password", "''"),
        ("password", "None"),
        ("password", "0x0"),
        ("len(password)", "12"),
        ("password_field", "'pw'"),
        ("token", "'IDENTIFIER'"),
        ("token", "Token(kind='NUMBER', text='12345')"),
        ("key", "'user_profile_settings'"),
        ("author", "'someone'"),
        ("nextPageToken", "'q8Zr3kLm9Xw2Tb7y'"),
        ("salt", "'a pinch'"),
    ];
    for (name, value) in visible {
        assert_eq!(variable(name, value), value, "{name}");
    }
    assert_eq!(variable("token", "'q8Zr3kLm9Xw2Tb7y'"), "'<masked 16 chars>'");
}

#[test]
fn source_loses_its_literals_and_keeps_its_code() {
    let code = |line: &str| redacted(json!({ "code": line }))["code"].as_str().unwrap().to_owned();
    for kept in ["password = read_password()", "def f(password: str):", r#"p = input("password: ")"#, "secret = other"]
    {
        assert_eq!(code(kept), kept);
    }
    let masked = [
        r#"char password[] = "pl4nted";"#,
        r#"let api_key: &str = "pl4nted";"#,
        r#"#define SECRET "pl4nted""#,
        r#"if password == "pl4nted":"#,
        r#"url = "postgres://ann:pl4nted@db/x""#,
    ];
    for line in masked {
        assert_eq!(code(line), line.replace("pl4nted", "<masked 7 chars>"));
    }
}

#[test]
fn a_value_seen_once_is_masked_everywhere_even_cut_short() {
    let result = redacted(json!({
        "output": ["got correct-horse-battery.", "x='correct-horse-b'… 21 chars"],
        "variables": { "copy": "['correct-horse-battery']", "password": "'correct-horse-battery'" },
    }));
    assert!(!result.to_string().contains("correct"), "{result}");
}

#[test]
fn environment_values_are_known_with_their_escapes() {
    let secrets = Secrets::default();
    secrets.learn_env(&[("MY_TOKEN".into(), r"back\slash'd".into()), ("PWD".into(), "/some/where".into())].into());
    let mut result = json!([r"'back\\slash\'d'", "/some/where"]);
    secrets.redact(&mut result);
    assert_eq!(result, json!(["'<masked 14 chars>'", "/some/where"]));
}

#[test]
fn a_pointer_into_a_secret_does_not_show_its_tail() {
    let secrets = Secrets::default();
    secrets.learn_env(&[("MY_TOKEN".into(), "k3y-91b7-c0ffee42".into())].into());
    let mut result = json!([r#"{at = 0x4052a8 <key+4> "91b7-c0ffee42", name = 0x4052f0 "row-12345"}"#]);
    secrets.redact(&mut result);
    assert_eq!(result, json!([r#"{at = 0x4052a8 <key+4> "<masked 13 chars>", name = 0x4052f0 "row-12345"}"#]));
}

#[test]
fn cells_take_the_name_of_their_column() {
    let result = redacted(json!({ "columns": ["n", "self.password"], "rows": [["'abc'", "'abc'"]] }));
    assert_eq!(result["rows"], json!([["'abc'", "'<masked 3 chars>'"]]));
}

#[test]
fn a_listed_name_counts_however_it_was_saved() {
    let secrets = Secrets::default();
    secrets.add_names(&[" pin ".into(), "cle\u{301}".into(), String::new()]);
    assert_eq!(
        ["PIN", "clé", "a.b()"].map(|name| secrets.suspicion(name)),
        [Suspicion::Secret, Suspicion::Secret, Suspicion::None]
    );
}

#[test]
fn a_value_full_of_names_is_masked_to_its_end() {
    let text = format!("PASSWORD=x1{}tail\nnext", "key=".repeat(100));
    assert_eq!(Secrets::default().mask_file(&text, Style::Settings), "PASSWORD=<masked 406 chars>\nnext");
}

#[test]
fn a_long_value_is_read_once_though_its_type_is_a_suspicious_name() {
    let text = ".pass pwd = abc1 ".repeat(100);
    assert_eq!(Secrets::default().learn_file(&text, Style::Settings), [12..text.len() - 1, 12..16]);
}

#[test]
fn a_start_of_a_secret_is_masked_without_reading_past_a_long_run_of_quotes() {
    let secrets = Secrets::default();
    secrets.learn_secret("correct-horse-battery");
    let is_masked = |quotes| !secrets.ranges(&format!("correct-horse{} x", "'".repeat(quotes))).is_empty();
    assert_eq!([3, 100].map(is_masked), [false, true]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_planted_value_survives_in_no_surroundings(
        parts in prop::collection::vec(r#"password|token|[=: "'\\\[\]{}(),é…]|://|@|\n|x"#, 0..30),
        at in any::<prop::sample::Index>(),
    ) {
        let mut parts = parts;
        parts.insert(at.index(parts.len() + 1), "Zq7-planted-Vx".into());
        let text = parts.concat();
        let result = redacted(json!({ "code": text, "text": text, "variables": { "secret": "'Zq7-planted-Vx'", "key": text } }));
        prop_assert!(!result.to_string().contains("planted"), "{}", result);
    }

    #[test]
    fn every_copy_of_every_known_value_is_found_though_they_overlap(
        values in prop::collection::vec("1{7}[1é]{1,6}", 1..8),
        text in "(1{7}|[1é ]){0,30}",
    ) {
        let secrets = Secrets::default();
        values.iter().for_each(|value| secrets.learn_secret(value));
        let found = secrets.ranges(&text);
        for (at, value) in text.char_indices().flat_map(|(at, _)| values.iter().map(move |value| (at, value))) {
            let is_covered = found.iter().any(|range| range.start <= at && at + value.len() <= range.end);
            prop_assert!(is_covered || !text[at..].starts_with(value.as_str()), "{} at {}", value, at);
        }
        prop_assert!(found.iter().all(|range| text[range.clone()].starts_with("1111111")));
    }

    #[test]
    fn a_file_keeps_its_lines_and_loses_a_known_value(
        [before, after] in prop::array::uniform2(r#"(password|API_KEY|key|define |value|export |eyJ|[=:|><#&;`. "'\\\[{(,é😀-]|: |"""|\r?\n| \n |x1){0,40}"#),
        style in prop::sample::select(vec![Style::Source, Style::Settings, Style::Plain, Style::Words, Style::Secret(Suspicion::Secret)]),
    ) {
        let (secrets, text) = (Secrets::default(), format!("{before}Zq7-planted-Vx{after}"));
        secrets.learn_secret("Zq7-planted-Vx");
        let masked = secrets.mask_file(&text, style);
        prop_assert!(!masked.contains("planted"), "{}", masked);
        prop_assert_eq!(masked.matches('\n').count(), text.matches('\n').count());
    }
}
