//! The first check of a statement: there is one, of an allowed kind, and it calls no refused function anywhere.

pub mod functions;
pub mod tokens;

use host::{Problem, Result};

use crate::Engine;
use tokens::Token;

const MAX_SQL_BYTES: usize = 1 << 20;

const QUERIES: [&str; 4] = ["select", "with", "values", "table"];
const EXPLAINS: [&str; 3] = ["explain", "describe", "desc"];
const CHANGES: [&str; 5] = ["insert", "update", "delete", "merge", "replace"];
const UPKEEP: [&str; 5] = ["truncate", "comment", "analyze", "reindex", "refresh"];
const DEFINITIONS: [&str; 4] = ["create", "alter", "drop", "rename"];
/// What a definition may be about. Roles, routines, extensions and servers reach beyond the data.
const OBJECTS: [&str; 7] = ["table", "index", "view", "schema", "sequence", "type", "domain"];
const MODIFIERS: [&str; 10] =
    ["or", "replace", "temp", "temporary", "unlogged", "unique", "materialized", "virtual", "fulltext", "spatial"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Reads, and could stand as a subquery.
    Query,
    /// `SHOW`, `EXPLAIN` and the like.
    Report,
    Write,
}

#[derive(Debug, Clone)]
pub struct Statement {
    /// Without the semicolons and comments at its end.
    pub sql: String,
    pub kind: Kind,
    pub tokens: Vec<Token>,
}

impl Statement {
    /// Whether the engine's count is of changed rows. After `TRUNCATE`, or a `SELECT` from a change, it is not.
    pub fn counts_changes(&self) -> bool {
        let mut depth = 0;
        let mut outermost = self.tokens.iter().filter(|token| {
            depth += i32::from(**token == Token::Sign('(')) - i32::from(**token == Token::Sign(')'));
            depth == 0
        });
        let verb = match outermost.next() {
            Some(first) if first.is_any(&["with"]) => {
                outermost.find(|token| token.is_any(&CHANGES) || token.is_any(&QUERIES))
            }
            first => first,
        };
        verb.is_some_and(|verb| verb.is_any(&CHANGES))
    }
}

/// A caller's statement as [`tokens::split`] gives it, once it is known to be short enough for that.
pub fn split(sql: &str, engine: Engine) -> Result<(Vec<Token>, usize)> {
    if sql.len() > MAX_SQL_BYTES || sql.contains('\0') {
        return Err(Problem::new("The SQL is over 1 MB or holds a NUL character", "Pass the data in params."));
    }
    tokens::split(sql, engine)
}

pub fn check(sql: &str, engine: Engine, read_only: bool) -> Result<Statement> {
    let sql = sql.trim_start_matches('\u{feff}');
    let (mut tokens, end) = split(sql, engine)?;
    while tokens.pop_if(|last| *last == Token::Sign(';')).is_some() {}
    let kind = kind(&tokens, engine)?;
    // A trigger's body has semicolons, and SQLite itself refuses whatever follows it.
    if tokens.contains(&Token::Sign(';')) && !(engine == Engine::Sqlite && defined(&tokens) == Some("trigger")) {
        return Err(Problem::new("Refused: there is more than one statement", "Send one statement a call."));
    }
    if let Some(danger) = danger(&tokens, engine) {
        return Err(refusal(&danger));
    }
    if kind == Kind::Write && read_only {
        return Err(read_only_violation("this statement writes"));
    }
    Ok(Statement { sql: sql[..end].into(), kind, tokens })
}

pub fn read_only_violation(why: &str) -> Problem {
    Problem::new(
        format!("DATABASE_READONLY_VIOLATION: the connection is read-only, and {why}"),
        "Only the user can allow writes, with \"readOnly\": false in trusted settings, and `connection` must then be that entry's name.",
    )
}

pub fn refusal(why: &str) -> Problem {
    Problem::new(format!("Refused: {why}"), "No connection allows that. Ask the user to run it in their own client.")
}

/// The kind of object that a definition is about.
fn defined(tokens: &[Token]) -> Option<&str> {
    let (_, rest) = tokens.split_first().filter(|(first, _)| first.is_any(&DEFINITIONS))?;
    rest.iter().find(|token| !token.is_any(&MODIFIERS))?.word()
}

fn kind(tokens: &[Token], engine: Engine) -> Result<Kind> {
    let start = tokens.iter().position(|token| *token != Token::Sign('(')).unwrap_or(tokens.len());
    let Some((first, rest)) = tokens[start..].split_first() else {
        return Err(Problem::new("The SQL holds no statement", "Give one, such as SELECT 1."));
    };
    let object = defined(tokens);
    if first.is_any(&QUERIES) {
        Ok(if holds_write(tokens) { Kind::Write } else { Kind::Query })
    } else if first.is_any(&EXPLAINS) {
        // With ANALYZE the statement runs.
        let is_verb = |token: &Token| [&QUERIES[..], &CHANGES, &DEFINITIONS].iter().any(|verbs| token.is_any(verbs));
        let explained = rest.iter().position(is_verb).map(|at| kind(&rest[at..], engine)).transpose()?;
        Ok(if explained == Some(Kind::Write) { Kind::Write } else { Kind::Report })
    } else if first.is_any(&["show"]) || first.is_any(&["pragma"]) && engine == Engine::Sqlite {
        Ok(Kind::Report)
    } else if first.is_any(&CHANGES)
        || first.is_any(&UPKEEP)
        || object.is_some_and(|object| OBJECTS.contains(&object) || object == "trigger" && engine == Engine::Sqlite)
    {
        Ok(Kind::Write)
    } else {
        let words: Vec<_> = first.word().into_iter().chain(object).collect();
        let named = if words.is_empty() { "this".into() } else { words.join(" ").to_uppercase() };
        Err(Problem::new(
            format!("Refused: {named} is not a statement that query_db runs"),
            "It runs SELECT, WITH, VALUES, EXPLAIN, SHOW and PRAGMA. Unless the connection is read-only, it also changes \
             rows, tables, indexes and views, each call in its own transaction.",
        ))
    }
}

/// Whether a query has `INTO`, or a change in or after a `WITH`. `update` and `delete` can also be names.
fn holds_write(tokens: &[Token]) -> bool {
    tokens.windows(3).any(|three| {
        let [before, token, after] = three else { return false };
        let is_label = *before == Token::Sign('.') || before.is_any(&["as"]);
        let begins = matches!(before, Token::Sign('(' | ')')) && after.name().is_some();
        token.is_any(&["into"]) && !is_label || token.is_any(&["update", "delete"]) && begins
    })
}

/// The names that may be calls. In PostgreSQL `(x).f` means `f(x)`.
pub fn calls(tokens: &[Token], engine: Engine) -> impl Iterator<Item = &str> {
    tokens.windows(2).filter_map(move |pair| match pair {
        [name, Token::Sign('(')] => name.name(),
        [Token::Sign('.'), name] if engine == Engine::Postgres => name.name(),
        _ => None,
    })
}

/// What in these tokens reaches beyond the data.
pub fn danger(tokens: &[Token], engine: Engine) -> Option<String> {
    let names_file = |pair: &[Token]| {
        pair[0].is_any(&["outfile", "dumpfile"]) && matches!(pair[1], Token::Value | Token::QuotedName(_))
    };
    if engine == Engine::Mysql && tokens.windows(2).any(names_file) {
        return Some("INTO OUTFILE and INTO DUMPFILE write the server's files".into());
    }
    calls(tokens, engine).find_map(|name| Some(format!("{name} {}", functions::danger(name, engine)?)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const ENGINES: [(Engine, &str); 3] =
        [(Engine::Sqlite, "readfile"), (Engine::Postgres, "pg_read_file"), (Engine::Mysql, "load_file")];
    const NOISE: &str = r#"([-'"`$\\/*!#;()\[\].eEU&1é \r\n]|select|explain|create){0,24}"#;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn nothing_after_a_refused_call_excuses_it(noise in NOISE) {
            for (engine, function) in ENGINES {
                let _ = check(&noise, engine, false);
                assert!(check(&format!("select {function}({noise}"), engine, false).is_err());
            }
        }

        #[test]
        fn a_string_is_only_a_value(noise in NOISE) {
            for (engine, function) in ENGINES {
                let text = if engine == Engine::Mysql { noise.replace('\\', r"\\") } else { noise.clone() };
                let sql = format!("select '{}; {function}()'", text.replace('\'', "''"));
                let statement = check(&format!("{sql} ; -- end"), engine, true).unwrap();
                assert_eq!((statement.sql, statement.tokens.len()), (sql, 2));
            }
        }

        #[test]
        fn no_spacing_comment_case_or_depth_changes_a_verdict(
            gaps in prop::collection::vec(r#"( |\t|\r\n|/\* [;'"`é(]{0,4}\*/|-- [;'"`é(/*]{0,4}\n){1,2}"#, 12),
            is_upper: bool,
            depth in prop_oneof![9 => 0..3usize, 1 => Just(2000usize)],
        ) {
            for (engine, function) in ENGINES {
                let verdict = |words: &str| {
                    let words = words.replace('<', &"(".repeat(depth)).replace('>', &")".repeat(depth));
                    let words = if is_upper { words.to_uppercase() } else { words };
                    let sql: String = words.split(' ').zip(&gaps).flat_map(|(word, gap)| [gap.as_str(), word]).collect();
                    check(&sql, engine, false).ok().map(|statement| statement.kind)
                };
                assert_eq!(verdict("select <';delete'> from t ;"), Some(Kind::Query));
                assert_eq!(verdict("with d as (< delete from t >) select 1"), Some(Kind::Write));
                assert_eq!(verdict("explain analyze update t set a = 1"), Some(Kind::Write));
                assert_eq!(verdict("select <1> ; drop table t"), None);
                assert_eq!(verdict(&format!("select < {function} ( 'x' ) >")), None);
            }
        }
    }
}
