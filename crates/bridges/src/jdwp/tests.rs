//! What can be checked with no JVM: parsing, arithmetic, and that no bytes from outside cause a panic.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::events::Batch;
use super::packet::{In, Outcome, Value};
use super::syntax::{Expression, parse};
use super::{bytecode, operators, preview};

/// For expressions of literals alone.
fn fold(expression: &Expression) -> Outcome<Value> {
    match expression {
        Expression::Literal(value) => Ok(value.clone()),
        Expression::Unary(operator, operand) => operators::unary(*operator, &fold(operand)?),
        Expression::Binary(operator, left, right) => operators::binary(operator, &fold(left)?, &fold(right)?),
        Expression::Cast(name, operand) => {
            let tag = super::classes::PRIMITIVES.iter().find(|(_, own, _)| own == name).ok_or("not primitive")?.0;
            operators::convert(&fold(operand)?, tag).ok_or("cannot cast".into())
        }
        _ => Err("needs a frame".into()),
    }
}

#[test]
fn arithmetic_is_javas() {
    for (text, wanted) in [
        ("1 + 2 * 3 - -4 % 3", "8"),
        ("2147483647 + 1", "-2147483648"),
        ("2147483647L + 1", "2147483648"),
        ("-2147483648 / -1", "-2147483648"),
        ("7 / 2 + 7 / 2.0", "6.5"),
        ("0.1f + 0.2f", "0.3"),
        ("0.1 + 0.2", "0.30000000000000004"),
        ("1e7 * 1", "1.0E7"),
        ("-1 / 0.0", "-Infinity"),
        ("1 << 33", "2"),
        ("1 << 33L", "2"),
        ("-1L >>> 60", "15"),
        ("0xFFFFFFFF + 010 + 0b11 + 1_000", "1010"),
        ("'a' + 1", "98"),
        ("(char) ('\\u0061' + 1)", "b"),
        ("(int) 1e20", "2147483647"),
        ("(byte) -129 + ~0", "126"),
        ("1 < 2 == !false | 0.0 / 0 == 0.0 / 0", "true"),
        ("9007199254740993L > 9007199254740992L", "true"),
    ] {
        let value = parse(text).and_then(|expression| fold(&expression));
        assert_eq!(value.map(|value| preview::plain(&value)), Ok(Some(wanted.into())), "{text}");
    }
}

#[test]
fn a_bad_expression_says_what_is_wrong() {
    let deep = format!("{}1{}", "(".repeat(100), ")".repeat(100));
    for (text, wanted) in [
        ("1 / 0", "by zero"),
        ("true + 1", "boolean and int"),
        ("3000000000", "ends in L"),
        ("a +", "ends too soon"),
        ("i++", "unexpected ++"),
        ("'ab'", "double quotes"),
        ("list.forEach(x -> x)", "lambda"),
        (&deep, "too deeply"),
        (&"1+".repeat(10_000), "too long"),
    ] {
        let why = parse(text).and_then(|expression| fold(&expression)).unwrap_err();
        assert!(why.contains(wanted), "{text}: {why}");
    }
}

#[test]
fn a_class_files_long_name_is_kept_once_however_often_it_is_used() {
    let shorts = |all: &[u16]| all.iter().flat_map(|short| short.to_be_bytes()).collect::<Vec<u8>>();
    // The constants: `Code`, a name, and the class of that name.
    let pool = [&shorts(&[0, 0, 0, 0, 4])[..], b"\x01\0\x04Code\x01\0\x03a/B\x07\0\x02"].concat();
    // One attribute of 18 bytes: no code, and a handler for that class.
    let method = shorts(&[0, 2, 2, 1, 1, 0, 18, 0, 0, 0, 0, 1, 0, 0, 0, 3]);
    let methods = bytecode::read_class_file([pool, shorts(&[0, 0, 0, 0, 0, 2]), method.repeat(2)].concat()).unwrap();
    let [first, second] = [0, 1]
        .map(|at| [&*methods[at].name, &*methods[at].signature, methods[at].handlers[0].class.as_deref().unwrap()]);
    assert_eq!(first, ["a/B", "a/B", "a.B"]);
    assert_eq!(first.map(str::as_ptr), second.map(str::as_ptr));
}

/// As the Java Language Specification ranks them, loosest first.
const OPERATORS: [(&str, u8); 12] = [
    ("||", 2),
    ("&&", 3),
    ("|", 4),
    ("^", 5),
    ("&", 6),
    ("!=", 7),
    ("<=", 8),
    (">>>", 9),
    ("-", 10),
    ("+", 10),
    ("%", 11),
    ("*", 11),
];
const PREFIX: u8 = 12;
const POSTFIX: u8 = 13;

/// A tree, its text with only the brackets that it needs, and how tightly that text binds.
type Written = (Expression, String, u8);

fn operand((tree, text, rank): Written, least: u8) -> (Box<Expression>, String) {
    (Box::new(tree), if rank < least { format!("({text})") } else { text })
}

fn expressions() -> impl Strategy<Value = Written> {
    let name = "[abé$]{1,2}".prop_map(|name| (Expression::Name(name.clone()), name, POSTFIX));
    let number = (0..i64::MAX).prop_map(|long| (Expression::Literal(Value::Long(long)), format!("{long}L"), PREFIX));
    let string = r#"[ "\\(;é😀]{0,4}"#
        .prop_map(|text| (Expression::Literal(Value::Text(text.as_str().into())), format!("{text:?}"), POSTFIX));
    prop_oneof![name, number, string].prop_recursive(4, 20, 2, |inner| {
        (0..OPERATORS.len() + 5, inner.clone(), inner).prop_map(|(form, first, second)| {
            let (operator, rank) = OPERATORS.get(form).copied().unwrap_or(("", POSTFIX));
            let ((a, left), (b, right)) = (operand(first, rank), operand(second, (rank + 1).min(POSTFIX)));
            match form.checked_sub(OPERATORS.len()) {
                None => (Expression::Binary(operator, a, b), format!("{left} {operator} {right}"), rank),
                Some(0) => (Expression::Index(a, b), format!("{left}[{right}]"), POSTFIX),
                Some(1) => (Expression::Call(Some(a), "f".into(), vec![*b]), format!("{left}.f({right})"), POSTFIX),
                Some(2) => (Expression::Unary('!', a), format!("!{left}"), PREFIX),
                Some(3) => (Expression::Cast("p.T".into(), a), format!("(p.T<U<?>>) {left}"), PREFIX),
                _ => (Expression::Choice(Box::new([*a, (*b).clone(), *b])), format!("{left} ? {right} : {right}"), 1),
            }
        })
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_panics(text in r#"([-+*/%<>=!&|^~?:.,()\[\]'"\\ ]|[0-9]{1,20}[LfdxE]?|int|new|é|a|instanceof){0,24}"#) {
        let _ = parse(&text).and_then(|expression| fold(&expression));
    }

    #[test]
    fn no_bytes_panic(bytes in prop::collection::vec(prop_oneof![0..4u8, 167..172u8, any::<u8>()], 0..200)) {
        let _ = Batch::parse(In::new(bytes.clone()));
        let _ = In::new(bytes.clone()).region();
        let _ = bytecode::read_class_file(bytes.clone());
        let _ = (bytecode::rethrows(&bytes, 0), bytecode::beginnings(&bytes, &[0, 3]), bytecode::monitor_entries(&bytes));
    }

    #[test]
    fn a_written_expression_is_read_back((tree, text, _) in expressions(), edits in crate::damage::edits()) {
        match parse(&text) {
            Err(why) => prop_assert_eq!(why, "the expression is too long", "{}", text),
            Ok(read) => prop_assert_eq!(read, tree, "{}", text),
        }
        let text = crate::damage::damaged(text.into_bytes(), edits);
        let _ = parse(&String::from_utf8_lossy(&text)).and_then(|expression| fold(&expression));
    }

    #[test]
    fn no_repetition_overflows_the_stack(unit in r"(\(|!|- |\(int\)|a\[|f\(|a\.|a=|a\?|1\+|new T\(){1,3}", times in 301..5000usize) {
        prop_assert!(parse(&unit.repeat(times)).is_err());
        let _ = parse(&format!("{}1", unit.repeat(times % 150))).and_then(|expression| fold(&expression));
    }
}
