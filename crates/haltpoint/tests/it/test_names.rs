//! `testName`, under each framework.

use serde_json::{Value, json};

use crate::harness::*;

/// Stops where the assertion failed with `got` alive, by name and without; a passing test passes; a wrong name gets
/// the near ones; and trace takes the name too.
fn check(project: &Project, target: Value, file: &str, [failing, passing, wrong]: [&str; 3]) {
    eprintln!("under {target}");
    let mut client = project.serve();
    let with = |name: Option<&str>| {
        let mut args = target.clone();
        (args["testName"], args["timeoutMs"]) = (json!(name), 60_000.into());
        args
    };
    for name in [Some(failing), None] {
        let stop = client.call("start_debugging", with(name));
        assert_eq!(
            (&stop["file"], &stop["line"], &stop["variables"]["got"]),
            (&json!(file), &json!(project.line(file, "CHECK")), &json!("6")),
            "{stop}"
        );
        client.stop();
    }
    assert_eq!(client.call("start_debugging", with(Some(passing)))["exitCode"], 0);
    assert_has(client.error("start_debugging", with(Some(wrong))), &["no test", "doubles"]);
    let mut trace = with(Some(failing));
    (trace["at"], trace["show"]) = (format!("{file}:GOT").into(), json!(["n"]));
    assert_eq!(column(&client.call("trace", trace.clone()), "n"), ["3"]);
    trace["testName"] = wrong.into();
    assert_has(client.error("trace", trace), &["no test", "doubles"]);
}

#[test]
fn pytest_with_parameters() {
    let text = "import pytest\nfrom shop import double\ndef test_expected_errors():\n    with pytest.raises(TypeError):\n        double(None)\n    pytest.skip()\n\
        @pytest.mark.parametrize('n', [2, 3])\ndef test_doubles(n):\n    got = double(n)  # GOT\n    assert got == 4  # CHECK\n";
    let project = Project::with(&[("shop.py", "def double(n):\n    return n * 2\n"), ("tests/test_shop.py", text)]);
    if has_debugpy() {
        check(
            &project,
            json!({ "program": "tests/test_shop.py" }),
            "tests/test_shop.py",
            ["test_doubles[3]", "test_doubles[2]", "test_doubels"],
        );
        for name in ["test_doubles", "tests/test_shop.py::test_doubles"] {
            assert_eq!(
                project.serve().call("start_debugging", json!({ "testName": name }))["detail"],
                "AssertionError: assert 6 == 4"
            );
        }
    }
}

#[test]
fn unittest_where_there_is_no_pytest() {
    let text = "import unittest\nclass Shop(unittest.TestCase):\n    def test_a_raises(self):\n        self.assertRaises(TypeError, lambda: None * 2)\n\
        \x20   def test_doubles(self):\n        n = 3\n        got = n * 2  # GOT\n        self.assertEqual(got, 4)  # CHECK\n";
    let project = Project::with(&[("test_shop.py", text)]);
    if has_debugpy() {
        let debugpy = crate::python::bare_environment(&project);
        project.run("sh", &["-c", &format!("ln -s '{debugpy}' .venv/lib/python3*/site-packages/")]);
        check(
            &project,
            json!({ "program": "test_shop.py" }),
            "test_shop.py",
            ["Shop.test_doubles", "test_a_raises", "test_doubels"],
        );
    }
}

#[test]
fn cargo_test() {
    let text = "pub fn double(n: i32) -> i32 { n * 2 }\n#[cfg(test)]\nmod tests {\n    #[test]\n    #[should_panic]\n    fn a_panics() { panic!() }\n    #[test]\n    fn adds() {}\n\
        \x20   #[test]\n    fn doubles() {\n        let n = std::hint::black_box(3);\n        let got = super::double(n); // GOT\n        assert_eq!(got, 4); // CHECK\n    }\n}\n";
    let project = Project::with(&[
        ("Cargo.toml", "[package]\nname = \"shop\"\nedition = \"2021\"\n[workspace]\n"),
        ("src/lib.rs", text),
    ]);
    for adapter in native_adapters() {
        check(
            &project,
            json!({ "program": "src/lib.rs", "adapter": adapter }),
            "src/lib.rs",
            ["doubles", "tests::adds", "doubels"],
        );
    }
}

#[test]
fn googletest() {
    let text = "#include <gtest/gtest.h>\nTEST(Shop, adds) { EXPECT_EQ(2, 2); }\nTEST(Shop, doubles) {\n    int n = 3;\n    int got = n * 2; // GOT\n    EXPECT_EQ(got, 4); // CHECK\n}\n";
    let project = Project::with(&[("shop_test.cpp", text)]);
    if available(std::path::Path::new("/usr/include/gtest").exists(), "GoogleTest") {
        for adapter in native_adapters() {
            check(
                &project,
                json!({ "program": "shop_test.cpp", "adapter": adapter }),
                "shop_test.cpp",
                ["Shop.doubles", "adds", "Shop.doubels"],
            );
        }
    }
}
