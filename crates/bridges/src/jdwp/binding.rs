//! Finds the places in one class at which a breakpoint stops.

use std::sync::Arc;

use futures_util::future::join_all;

use super::bytecode;
use super::classes::{Class, Method};
use super::packet::Location;
use super::sources::Source;
use super::vm::Vm;
use crate::pattern;

/// A method that has code, with its first and last line.
struct Body<'a> {
    method: &'a Method,
    lines: &'a [(u64, u32)],
    first: u32,
    last: u32,
}

/// The places for a breakpoint in one class.
#[derive(Default)]
pub struct Bound {
    pub locations: Vec<Location>,
    pub line: Option<u32>,
    /// Jumps from inside a method back to a location at its start, which are not calls.
    pub loops: Vec<(Location, Option<Location>)>,
}

impl Vm {
    async fn bodies<'a>(&self, class: &'a Class) -> Vec<Body<'a>> {
        let methods = self.methods(class).await.unwrap_or_default().iter().filter(|method| !method.is_glue());
        let body = async |method: &'a Arc<Method>| {
            let lines = self.lines(method).await;
            let numbers = || lines.iter().map(|(_, line)| *line);
            Some(Body { method, lines, first: numbers().min()?, last: numbers().max()? })
        };
        let reading: Vec<_> = methods.map(body).collect();
        join_all(reading).await.into_iter().flatten().collect()
    }

    /// The start of each method of this name, within `lines` if they are given.
    pub async fn bind_function(&self, class: &Class, name: &str, lines: Option<(u32, u32)>) -> Bound {
        let is_named = |method: &Method| method.name == name || method.name == "<init>" && class.simple_name() == name;
        let mut bound = Bound::default();
        if !self.methods(class).await.unwrap_or_default().iter().any(|method| is_named(method)) {
            return bound;
        }
        for Body { method, lines: own, .. } in self.bodies(class).await {
            let start = own.first().map_or(0, |(_, line)| *line);
            if is_named(method) && lines.is_none_or(|(first, last)| (first..=last).contains(&start)) {
                bound.locations.push(method.start);
                bound.line = Some(start);
                let jumps = bytecode::jumps_to_start(self.code(method).await).into_iter();
                bound.loops.extend(jumps.map(|(jump, after)| (method.at(jump), after.map(|after| method.at(after)))));
            }
        }
        bound
    }

    /// `uses` holds the expressions that are read at the breakpoint.
    pub async fn bind_line(&self, class: &Class, source: &Source, line: u32, uses: &str) -> Bound {
        let bodies = self.bodies(class).await;
        let has = |body: &Body, line: u32| body.lines.iter().any(|(_, own)| *own == line);
        let is_code = bodies.iter().any(|body| has(body, line));
        let Some(line) = is_code.then_some(line).or_else(|| next_with_code(&bodies, source, line)) else {
            return bind_declaration(class, &bodies, source, line).unwrap_or_default();
        };
        let sharing: Vec<&Body> = bodies.iter().filter(|body| has(body, line)).collect();
        let mut locations = Vec::new();
        for body in self.choose(sharing, line, source, uses).await {
            let mut starts: Vec<u64> = body.lines.iter().filter(|(_, own)| *own == line).map(|(at, _)| *at).collect();
            if starts.len() > 1 {
                starts = bytecode::beginnings(self.code(body.method).await, &starts);
            }
            locations.extend(starts.into_iter().map(|index| body.method.at(index)));
        }
        Bound { locations, line: Some(line), loops: Vec::new() }
    }

    /// A line with a lambda is code of two methods, and a stop in both would count one pass twice. It means the
    /// lambda when the expressions need the lambda's variables, or when the line is a link of a chain of calls.
    async fn choose<'a, 'b>(
        &self,
        sharing: Vec<&'b Body<'a>>,
        line: u32,
        source: &Source,
        uses: &str,
    ) -> Vec<&'b Body<'a>> {
        let (lambdas, others): (Vec<&Body>, Vec<&Body>) = sharing.iter().partition(|body| body.method.is_lambda());
        if lambdas.is_empty() || sharing.len() == 1 {
            return sharing;
        }
        let words: Vec<&str> = uses.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let mut ranked = Vec::new();
        for body in &sharing {
            let variables = self.variables(body.method).await.unwrap_or_default();
            let start = body.lines.iter().find(|(_, own)| *own == line).map_or(0, |(at, _)| *at);
            let is_set = |word: &str| variables.iter().any(|own| own.name == word && own.range.contains(&start));
            let known = words.iter().filter(|word| is_set(word)).count();
            let is_link =
                pattern!(r"^\s*(\.|\(?[A-Za-z0-9_, ]*\)? *->)").is_match(source.line(line).unwrap_or_default());
            // javac numbers lambdas in the order in which they end.
            let number = body.method.name.rsplit('$').next().and_then(|number| number.parse::<i64>().ok());
            ranked.push((
                (known, body.method.is_lambda() == is_link, -i64::from(body.first), -number.unwrap_or(0)),
                *body,
            ));
        }
        match ranked.into_iter().max_by_key(|(rank, _)| *rank) {
            Some((_, best)) if best.method.is_lambda() => vec![best],
            _ => others,
        }
    }
}

/// Where a line without code moves to. It stays when it may belong to a class that is not loaded yet.
fn next_with_code(bodies: &[Body], source: &Source, line: u32) -> Option<u32> {
    let all = || bodies.iter().flat_map(|body| body.lines).map(|(_, line)| *line);
    let next = all().filter(|own| *own > line).min()?;
    let is_inside = |body: &&Body| body.first < line && next <= body.last && !body.method.name.starts_with('<');
    let from = match bodies.iter().find(is_inside) {
        Some(_) => all().filter(|own| *own < line).max()?,
        None => {
            let header = source.line(line)?;
            bodies.iter().find(|body| body.first == next && header.contains(&format!(" {}(", body.method.name)))?;
            line
        }
    };
    let between = (from..next).map(|line| source.line(line)).collect::<Option<Vec<_>>>()?.join(" ");
    let opens_class = pattern!(r"(?-u:\b)(new [^;]*\)\s*\{|(class|record|enum|interface) [A-Z])").is_match(&between);
    let ends_method = from == line && between.contains('}');
    (!opens_class && !ends_method).then_some(next)
}

/// A field's declaration with no value stands for where the field begins to exist, so that a watch can start there.
fn bind_declaration(class: &Class, bodies: &[Body], source: &Source, line: u32) -> Option<Bound> {
    let declared = pattern!(r"^[^=(]* ([^\s=(;]+);").captures(source.line(line)?)?;
    let field = class.fields.iter().find(|field| field.name == declared[1])?;
    let is_in_method = |body: &Body| (body.first..=body.last).contains(&line) && !body.method.name.starts_with('<');
    if bodies.iter().any(is_in_method) {
        return None;
    }
    let has_initializer = bodies.iter().any(|body| body.method.name == "<clinit>");
    let is_first = |body: &&Body| match field.is_static {
        true => body.method.name == "<clinit>" || !has_initializer,
        false => body.method.name == "<init>",
    };
    Some(Bound {
        locations: bodies.iter().filter(is_first).map(|body| body.method.start).collect(),
        line: Some(line),
        loops: Vec::new(),
    })
}
