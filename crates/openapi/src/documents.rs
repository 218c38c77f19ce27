//! A spec's files, and the references between them.
//!
//! Each file is read once, through the scope, and each `$ref` is rewritten as `FILE NUMBER#POINTER`. Nothing is
//! inlined, so cycles cost nothing. A reference that cannot be followed fails only whoever needs it. The last
//! parse is kept for as long as its sources are unchanged.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use host::bounds::{self, MAX_PARTS};
use host::scope::{Place, Scope};
use host::{Problem, Result, lock};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::sources::Sources;

const MAX_FILES: usize = 5000;
const MAX_TOTAL_BYTES: usize = 64 << 20;
/// A longer chain of references to references is taken for a loop.
const MAX_HOPS: usize = 32;
const REF: &str = "$ref";

struct Document {
    shown: String,
    /// Or why it was not read.
    content: Result<Value, String>,
}

type Parse = (Sources, Arc<[Document]>);

static LAST: Mutex<Option<Arc<Parse>>> = Mutex::new(None);

pub struct Documents {
    files: Arc<[Document]>,
    broken: Mutex<BTreeSet<String>>,
}

struct Loader<'a> {
    scope: &'a Scope,
    sources: Sources,
    files: Vec<Document>,
    numbers: HashMap<PathBuf, usize>,
    unread: Vec<(usize, Place)>,
    bytes: usize,
    parts: usize,
}

impl Loader<'_> {
    fn number(&mut self, target: &str, from: &Path) -> usize {
        let is_remote = target.starts_with("//") || url::Url::parse(target).is_ok();
        let path = from.with_file_name(&*percent_decode_str(target).decode_utf8_lossy());
        if let Some(number) = self.numbers.get(&path) {
            return *number;
        }
        let place = match is_remote {
            true => Err("references to URLs are not followed".into()),
            false => self.sources.place(self.scope, &path).map_err(|problem| problem.cause),
        };
        let number = match place {
            Ok(place) => self.add(place),
            Err(why) => {
                self.files.push(Document { shown: target.into(), content: Err(why) });
                self.files.len() - 1
            }
        };
        self.numbers.insert(path, number);
        number
    }

    fn add(&mut self, place: Place) -> usize {
        *self.numbers.entry(place.path().into()).or_insert_with(|| {
            self.files.push(Document { shown: place.shown(), content: Ok(Value::Null) });
            self.unread.push((self.files.len() - 1, place));
            self.files.len() - 1
        })
    }

    fn rewrite(&mut self, value: &mut Value, own: usize, from: &Path) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.rewrite(item, own, from)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    match field {
                        Value::String(reference) if key == REF => {
                            let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
                            let number = if file.is_empty() { own } else { self.number(file, from) };
                            *reference = format!("{number}#{}", percent_decode_str(pointer).decode_utf8_lossy());
                        }
                        field => self.rewrite(field, own, from),
                    }
                }
            }
            _ => {}
        }
    }

    fn read(&mut self, number: usize, place: &Place) -> Result<Value> {
        let text = self.sources.read(place)?;
        self.bytes += text.len();
        self.parts += bounds::parts(text);
        let mut value = parse(text, place.path())
            .map_err(|why| Problem::new(format!("{} cannot be parsed: {why}", place.shown()), "Correct that file."))?;
        self.rewrite(&mut value, number, place.path());
        Ok(value)
    }
}

fn parse(text: &str, path: &Path) -> Result<Value, String> {
    #[derive(Deserialize)]
    struct Head {
        info: Info,
    }
    #[derive(Deserialize)]
    struct Info {
        version: String,
    }
    if path
        .extension()
        .is_some_and(|extension| ["json", "jsonc"].iter().any(|json| extension.eq_ignore_ascii_case(json)))
    {
        return host::config::parse_jsonc(text);
    }
    bounds::check_parts(text)?;
    let mut value: Value = yaml(text)?;
    // People leave `version: 1.10` unquoted, and as a number it would read 1.1.
    if let Some(version) = value.pointer_mut("/info/version").filter(|version| version.is_f64()) {
        *version = yaml::<Head>(text)?.info.version.into();
    }
    Ok(value)
}

fn yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut budget = serde_saphyr::Budget::default();
    // The file's size bounds these. What aliases expand to keeps its own limit.
    (budget.max_events, budget.max_nodes, budget.enforce_alias_anchor_ratio) = (usize::MAX, usize::MAX, false);
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    // OpenAPI asks for YAML 1.2, in which `no` and `on` are words.
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.non_finite_float_policy = serde_saphyr::options::NonFiniteFloatPolicy::AsString;
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

impl Documents {
    pub fn load(scope: &Scope, path: &str) -> Result<Self> {
        if path.starts_with("http://") || path.starts_with("https://") {
            return Err(Problem::new("A spec is read from a file, not a URL", "Save it in the project first."));
        }
        let main = scope.place(path)?;
        let last = lock(&LAST).clone();
        let files = match last.filter(|last| last.0.are_unchanged(scope, &main)) {
            Some(last) => last.1.clone(),
            None => {
                // Two large specs are not held at once.
                *lock(&LAST) = None;
                let parse = Arc::new(Self::parse_all(scope, main, path)?);
                lock(&LAST).insert(parse).1.clone()
            }
        };
        Ok(Self { files, broken: Mutex::default() })
    }

    fn parse_all(scope: &Scope, main: Place, path: &str) -> Result<Parse> {
        let (sources, numbers) = (Sources::new(&main), HashMap::new());
        let mut loader = Loader { scope, sources, files: Vec::new(), numbers, unread: Vec::new(), bytes: 0, parts: 0 };
        loader.add(main);
        while let Some((number, place)) = loader.unread.pop() {
            if loader.files.len() > MAX_FILES || loader.bytes > MAX_TOTAL_BYTES || loader.parts > MAX_PARTS {
                let cause = format!(
                    "{path} refers to over {MAX_FILES} files, {} MB, or {MAX_PARTS} lines and items",
                    MAX_TOTAL_BYTES >> 20
                );
                return Err(Problem::new(cause, "Split the spec."));
            }
            loader.files[number].content = match loader.read(number, &place) {
                Err(problem) if number == 0 => return Err(problem),
                content => content.map_err(|problem| problem.cause),
            };
        }
        Ok((loader.sources, loader.files.into()))
    }

    pub fn root(&self) -> &Value {
        self.files[0].content.as_ref().unwrap_or(&Value::Null)
    }

    /// The spec's path, as replies give it.
    pub fn shown(&self) -> &str {
        &self.files[0].shown
    }

    fn split<'a>(&self, reference: &'a str) -> Option<(&Document, &'a str)> {
        let (number, pointer) = reference.split_once('#')?;
        Some((self.files.get(number.parse::<usize>().ok()?)?, pointer))
    }

    /// What a reference's target is called: the last step of its pointer, else its file.
    pub fn name(&self, reference: &str) -> String {
        match self.split(reference) {
            Some((file, "" | "/")) => Path::new(&file.shown).file_stem().unwrap_or_default().to_string_lossy().into(),
            _ => reference.rsplit(['/', '#']).next().unwrap_or_default().replace("~1", "/").replace("~0", "~"),
        }
    }

    /// Follows one reference.
    pub fn target(&self, reference: &str) -> Result<&Value> {
        let found = self
            .split(reference)
            .and_then(|(file, pointer)| file.content.as_ref().ok()?.pointer(if pointer == "/" { "" } else { pointer }));
        found.ok_or_else(|| self.fail(reference, "nothing is there"))
    }

    fn fail(&self, reference: &str, otherwise: &str) -> Problem {
        let cause = match self.split(reference) {
            Some((Document { shown, content: Err(why) }, _)) => format!("$ref {shown}: {why}"),
            Some((file, pointer)) => format!("$ref {}#{pointer}: {otherwise}", file.shown),
            None => format!("$ref {reference}: {otherwise}"),
        };
        self.report(cause.clone());
        Problem::new(cause, "Correct the reference.")
    }

    /// The value itself, or what it refers to in the end.
    pub fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value> {
        for _ in 0..MAX_HOPS {
            let Some(next) = reference(value) else { return Ok(value) };
            value = self.target(next)?;
        }
        Err(self.fail(reference(value).unwrap_or_default(), "it leads only to other references"))
    }

    pub fn report(&self, fault: String) {
        lock(&self.broken).insert(fault);
    }

    /// The faults that were met so far, such as references that could not be followed.
    pub fn broken(&self) -> Vec<String> {
        lock(&self.broken).iter().cloned().collect()
    }
}

pub fn reference(value: &Value) -> Option<&str> {
    value[REF].as_str()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A string as it is, nothing for null, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
