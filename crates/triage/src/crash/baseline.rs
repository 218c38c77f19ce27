//! The baseline: a short string that tells a crash again after lines have shifted and the program was rebuilt.
//!
//! `hp1~CRASH~LINE~INPUTS~PROGRAM~FLAGS~CHAIN~VARIABLES`. The first four are hashes: of the kind of failure with its
//! call chain, of the failing statement's text, of the inputs, and of the program. It holds no address, line number
//! or value.

use std::fmt;
use std::path::PathBuf;

use debugger::target::{Program, Target};
use host::files::{self, Stamp};
use host::{Problem, Result};

use super::classify::{self, Category};
use super::diagnosis::project_frames;
use super::evidence::{Evidence, Failure};
use super::report::Diagnosis;
use crate::syntax;

const VERSION: &str = "hp1";
const CHAIN: usize = 3;
const MAX_INPUT_FILES: usize = 12;
const SANITIZED_RERUN: u32 = 1;
const SANITIZED_BINARY: u32 = 2 << MAX_INPUT_FILES;
const THROWN: u32 = 4 << MAX_INPUT_FILES;

pub fn short_hash(content: impl AsRef<[u8]>) -> String {
    files::digest(content)[..6].into()
}

/// Spacing is no change.
pub fn statement_hash(code: &str) -> String {
    short_hash(code.split_whitespace().collect::<String>())
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Baseline {
    pub crash: String,
    pub statement: String,
    pub inputs: String,
    pub program: String,
    /// The named bits, and between them one for each argument that names a file whose content is an input.
    flags: u32,
    /// The innermost project functions, each with its file's name.
    pub chain: Vec<(String, String)>,
    /// The names that the bad value went by.
    pub variables: Vec<String>,
}

/// What a run is given. Taken before the run, since a program may write to a file that its arguments name.
#[derive(Default)]
pub struct Inputs {
    fixed: String,
    files: Vec<(usize, PathBuf, Option<Stamp>, String)>,
    /// The program's hash, then any other that a stored baseline may have for the same code.
    programs: Vec<String>,
}

impl Inputs {
    pub fn of(target: &Target, program: &Program) -> Self {
        let file = |(at, arg): (usize, &String)| {
            let path = program.cwd.join(arg);
            let content = files::read_text(&path).ok()?;
            Some((at, path.clone(), Stamp::of(&path), short_hash(content)))
        };
        Self {
            fixed: format!("{:?}", (&target.args, &target.env, &target.stdin, &target.test_name, &target.cwd)),
            files: target.args.iter().enumerate().take(MAX_INPUT_FILES).filter_map(file).collect(),
            programs: program.fingerprints().into_iter().map(short_hash).collect(),
        }
    }

    pub fn has_program_of(&self, baseline: &Baseline) -> bool {
        self.programs.contains(&baseline.program)
    }

    pub fn hash_as(&self, baseline: &Baseline) -> String {
        let counted = self.files.iter().filter(|(at, ..)| baseline.flags & (2 << at) != 0);
        short_hash(format!("{}{}", self.fixed, counted.map(|(.., content)| content.as_str()).collect::<String>()))
    }
}

impl Baseline {
    pub fn of(evidence: &Evidence, diagnosis: &Diagnosis, inputs: &Inputs) -> Self {
        // What a second run found stays out of the hash, so that a run without one can be compared.
        let own = Evidence {
            sanitizer: evidence
                .sanitizer
                .clone()
                .filter(|_| evidence.rerun.is_none() || !matches!(evidence.failure, Failure::Fault { .. })),
            last_write: None,
            ..evidence.clone()
        };
        let category = classify::classify(&own).category;
        let frames = project_frames(&own, category);
        let clean = |name: &str| name.replace(|c: char| !c.is_alphanumeric() && !"_.+".contains(c), "");
        let mut chain: Vec<(String, String)> = Vec::new();
        for frame in &frames {
            let link = (
                clean(&frame.short_name()),
                clean(frame.path.as_deref().unwrap_or_default().rsplit(['/', '\\']).next().unwrap_or_default()),
            );
            chain.extend((!chain.contains(&link) && chain.len() < CHAIN).then_some(link));
        }
        let mut statement = frames.first().map(|frame| frame.statement()).unwrap_or_default();
        if category == Category::StackOverflow {
            chain.sort();
            statement.clear();
        }
        let kind = if let Failure::Exception { kind, .. } = &evidence.failure { kind } else { "" };
        // Without symbols, the outermost runtime frame is all that tells two crashes apart.
        let names: Vec<&str> = chain
            .iter()
            .map(|(function, _)| function.as_str())
            .chain(own.runtime_frames().take(if chain.is_empty() { CHAIN } else { 0 }))
            .collect();
        let suspect = diagnosis
            .suspect
            .iter()
            .map(|suspect| syntax::field(&suspect.expression).unwrap_or(syntax::root(&suspect.expression)));
        let produced = diagnosis
            .root_cause_backtrack
            .producer_candidates
            .iter()
            .map(|candidate| syntax::root(&candidate.variable));
        let mut variables: Vec<String> = Vec::new();
        suspect.chain(produced).map(clean).for_each(|name| {
            variables.extend((!name.is_empty() && !variables.contains(&name) && variables.len() < 2).then_some(name))
        });
        let unchanged = inputs.files.iter().filter(|(_, path, stamp, _)| Stamp::of(path) == *stamp);
        let mut baseline = Self {
            crash: short_hash(format!("{category:?} {kind} {names:?}")),
            statement: statement_hash(&statement),
            program: inputs.programs.first().cloned().unwrap_or_default(),
            flags: unchanged.map(|(at, ..)| 2 << at).sum::<u32>()
                | evidence
                    .sanitizer
                    .as_ref()
                    .map_or(0, |_| if evidence.rerun.is_some() { SANITIZED_RERUN } else { SANITIZED_BINARY })
                | if category == Category::UncaughtException || !kind.is_empty() && category != Category::StackOverflow
                {
                    THROWN
                } else {
                    0
                },
            chain,
            variables,
            ..Self::default()
        };
        baseline.inputs = inputs.hash_as(&baseline);
        baseline
    }

    pub fn needs_sanitizer(&self) -> bool {
        self.flags & SANITIZED_RERUN != 0
    }

    pub fn had_sanitized_binary(&self) -> bool {
        self.flags & SANITIZED_BINARY != 0
    }

    pub fn was_thrown(&self) -> bool {
        self.flags & THROWN != 0
    }

    pub fn parse(text: &str) -> Result<Self> {
        // None is written with a space in it.
        let text: String = text.split_whitespace().collect();
        let is_hash = |part: &str| part.len() == 6 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
        let list = |part: &'_ str| {
            part.split(',').filter(|item| !item.is_empty()).take(CHAIN).map(String::from).collect::<Vec<_>>()
        };
        let parsed = || {
            let [VERSION, crash, statement, inputs, program, flags, chain, variables] =
                text.split('~').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            // A function is in the same file as the one before it unless it says otherwise.
            let mut file = String::new();
            let link = |item: String| {
                let (function, own) = item.split_once('@').unwrap_or((&item, &file));
                let link = (function.to_owned(), own.to_owned());
                file.clone_from(&link.1);
                link
            };
            let (chain, flags) = (list(chain).into_iter().map(link).collect(), u32::from_str_radix(flags, 16).ok()?);
            let [crash, statement, inputs, program] =
                [crash, statement, inputs, program].map(|hash| Some(hash.to_owned()).filter(|hash| is_hash(hash)));
            Some(Self {
                crash: crash?,
                statement: statement?,
                inputs: inputs?,
                program: program?,
                flags,
                chain,
                variables: list(variables),
            })
        };
        parsed().ok_or_else(|| {
            Problem::new("That is not a baseline", "Pass the hp1~… string from an earlier diagnosis, whole.")
        })
    }
}

impl fmt::Display for Baseline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut last = "";
        let links = self.chain.iter().map(|(function, file)| {
            // Nothing is left of a name such as `$`, and an empty item would not be read back.
            let is_short = std::mem::replace(&mut last, file) == file && !function.is_empty();
            if is_short { function.clone() } else { format!("{function}@{file}") }
        });
        let Self { crash, statement, inputs, program, flags, .. } = self;
        write!(
            f,
            "{VERSION}~{crash}~{statement}~{inputs}~{program}~{flags:x}~{}~{}",
            links.collect::<Vec<_>>().join(","),
            self.variables.join(",")
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_function_without_a_name_keeps_its_place_in_the_chain() {
        let text = "hp1~abcdef~abcdef~abcdef~abcdef~0~f@a.js,@a.js,g~";
        assert_eq!(Baseline::parse(text).unwrap().to_string(), text);
    }

    #[test]
    fn a_space_is_no_part_of_a_name() {
        let read = Baseline::parse("hp1~abcdef~abcdef~abcdef~abcdef~0~f@a.js,\n g~v , ,").unwrap();
        assert_eq!(read.to_string(), "hp1~abcdef~abcdef~abcdef~abcdef~0~f@a.js,g~v");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_round_trips_and_any_start_of_it_is_read_or_refused(
            chain in prop::collection::vec(("[a-zé_]{1,6}", "(a\\.c|b\\.py)?"), 0..=CHAIN),
            flags in 0..8192u32,
            cut in any::<prop::sample::Index>(),
        ) {
            let hash = || short_hash("x");
            let baseline = Baseline { crash: hash(), statement: hash(), inputs: hash(), program: hash(), flags, chain, variables: vec!["v".into()] };
            let text = baseline.to_string();
            prop_assert_eq!(&Baseline::parse(&text).unwrap(), &baseline);
            let start = &text[..text.floor_char_boundary(cut.index(text.len()))];
            prop_assert!(Baseline::parse(start).map_or(true, |read| read.chain == baseline.chain));
        }

        #[test]
        fn what_is_accepted_is_bounded_and_stays_the_same_when_passed_on(
            text in "hp1(~[0-9a-f]{6}){3}~([0-9a-fé]{5,6}|abcdef)~[-+]?[0-9a-f]{0,9}~([aé]{1,2}(@[b😀]{0,2})?,?){0,6}~[v,é~]{0,8}",
        ) {
            if let Ok(read) = Baseline::parse(&text) {
                prop_assert!(read.chain.len() <= CHAIN && read.variables.len() <= CHAIN);
                prop_assert_eq!(Baseline::parse(&read.to_string()).unwrap(), read);
            }
            let state = super::super::autonomous::State::parse(&format!("hpa1/1/5/abcdef//{text}"));
            prop_assert_eq!(state.ok().map(|state| state.active), Baseline::parse(&text).ok());
        }
    }
}
