//! From evidence to a diagnosis. This does not touch the process.

use debugger::pattern;
use debugger::run::OPTIMISED_OUT;
use debugger::source::Sources;
use indexmap::IndexMap;

use super::backtrack::Backtrack;
use super::candidate::{COMPUTES_IT, Candidate, OBSERVED};
use super::classify::{self, Category, Classification, Confidence};
use super::evidence::{Evidence, Failure, Frame};
use super::report::{Diagnosis, FrameSelection, Hypothesis, Operands, Origin, Place};
use super::sanitizer::first_project;
use super::suspects::{self, Suspect};
use super::thrown;
use crate::syntax;

const MAX_CHAIN: usize = 8;
const MAX_SKIPPED: usize = 4;
const MAX_VALUES: usize = 5;
const FEW_RISKY_LINES: usize = 8;

/// The project's frames. Where the stack was destroyed, or the program did not stop, a sanitizer's stand in.
pub fn project_frames(evidence: &Evidence, category: Category) -> Vec<&Frame> {
    let mut frames = evidence.project_frames();
    if frames.is_empty() {
        frames.extend(evidence.sanitizer.iter().flat_map(|report| &report.stack).filter(|frame| frame.is_project));
    }
    // Where the stack ran out is chance. The recursion is what matters.
    let repeats = |frame: &&Frame| {
        frames.iter().filter(|other| (&other.function, other.line) == (&frame.function, frame.line)).count() > 2
    };
    let first = frames.iter().position(repeats).filter(|_| category == Category::StackOverflow);
    frames.split_off(first.unwrap_or(0))
}

pub fn diagnose(evidence: &Evidence, sources: &Sources) -> Diagnosis {
    let classification = classify::classify(evidence);
    let category = classification.category;
    let frames = project_frames(evidence, category);
    // A `raise` with frames above it only passes their exception on, so its values say nothing of the cause.
    let is_passed_on = frames.first().is_some_and(|frame| pattern!(r"^raise(?: |$)").is_match(&frame.statement()));
    let raiser = evidence.generated_frame().filter(|_| is_passed_on);
    let failed = frames.first().copied().filter(|_| raiser.is_none());
    let suspect = failed.and_then(|frame| suspects::find(category, &classification.summary, frame, evidence));
    let producers = if category == Category::NoCrash {
        Vec::new()
    } else if let Some(raiser) = raiser {
        vec![Candidate::at(raiser, "raised it, in code that has no file", OBSERVED)]
    } else {
        producers(evidence, &classification, &frames, suspect.as_ref(), sources)
    };
    let target = producers.first().map(|producer| format!("{}:{}", producer.file, producer.line));
    let failing = frames.first().map(|frame| Place::of(frame));
    let fix_workflow = match target.or(failing.as_ref().map(Place::location)) {
        Some(target) if category != Category::NoCrash => vec![
            format!("Change the code at or after {target}."),
            "Rebuild if need be, then call again with stage verify and the baseline.".into(),
        ],
        _ => Vec::new(),
    };
    Diagnosis {
        fault_location: evidence.frames.first().map(|frame| Place {
            code: None,
            address: frame.address.map(|address| format!("{address:#x}")),
            ..Place::of(frame)
        }),
        frame_selection: selection(evidence, frames.first().copied()),
        operand_analysis: operands(evidence, failed, suspect.as_ref()),
        call_chain: chain(&frames, evidence.is_stack_whole),
        hypotheses: hypotheses(&classification, suspect.as_ref(), &producers),
        root_cause_backtrack: Origin { producer_candidates: producers, rerun: evidence.rerun.map(Into::into) },
        project_frame: failing,
        verification_baseline: String::new(),
        classification,
        fix_workflow,
        suspect,
    }
}

fn producers(
    evidence: &Evidence,
    classification: &Classification,
    frames: &[&Frame],
    suspect: Option<&Suspect>,
    sources: &Sources,
) -> Vec<Candidate> {
    let category = classification.category;
    let is_empty = match suspect.and_then(|suspect| suspect.value.as_deref()).filter(|value| !value.starts_with('<')) {
        Some(value) => suspects::is_empty(value),
        None => {
            matches!(category, Category::NullDereference | Category::DivideByZero | Category::BadCall)
                || ["None", "null", "nil", "undefined"].iter().any(|word| classification.summary.contains(word))
        }
    };
    let mut backtrack = Backtrack::new(frames.to_vec(), sources, is_empty);
    if let Some(report) = evidence.sanitizer.as_ref().filter(|_| category != Category::StackOverflow) {
        let is_overflow = ["buffer-", "-param", "out of bounds"].iter().any(|part| report.kind.contains(part));
        // A destructor that the compiler wrote has only its class's line.
        let is_written =
            |frame: &&Frame| frame.source.as_ref().is_some_and(|file| file.function_at(frame.line).is_some());
        let freed = report.freed.iter().filter(is_written).take(2).zip(["freed it here", "called that"]);
        let accessed =
            first_project(&report.stack).filter(|_| is_overflow).map(|frame| (frame, "went out of bounds here"));
        // The program's own wrapper of malloc makes every block, and says nothing of this one.
        let is_caller =
            |frame: &&Frame| frame.is_project && !pattern!("(?i-u)(?:[mc]|re)alloc").is_match(&frame.function);
        let allocated = report.allocated.iter().find(is_caller).or(first_project(&report.allocated));
        let allocated = allocated.map(|frame| (frame, "allocated it here"));
        let observed = accessed.into_iter().chain(freed).chain(allocated).zip((0..4).rev());
        backtrack.found.extend(observed.map(|((frame, why), rank)| Candidate::at(frame, why, OBSERVED + rank)));
    }
    backtrack.found.extend(
        evidence.last_write.iter().map(|write| Candidate::at(&write.by, &format!("last wrote {}", write.of), OBSERVED)),
    );
    backtrack.found.extend(evidence.cause.iter().map(|(what, frame)| {
        Candidate::at(frame, &format!("first raised {}", toolkit::text::clipped(what, 4000)), OBSERVED)
    }));
    match (category, suspect) {
        (Category::StackOverflow, _) => {
            let is_recursive = |frame: &&&Frame| {
                frames.iter().filter(|other| (&other.function, other.line) == (&frame.function, frame.line)).count() > 2
            };
            backtrack.found.extend(
                frames
                    .iter()
                    .filter(is_recursive)
                    .take(8)
                    .map(|frame| Candidate::at(frame, "recurses without reaching an end", COMPUTES_IT)),
            );
        }
        (Category::StackSmashing | Category::HeapCorruption | Category::DoubleFree | Category::UseAfterFree, _)
            if backtrack.found.is_empty() =>
        {
            backtrack.found.extend(risky_lines(frames, category));
            suspect.into_iter().for_each(|suspect| backtrack.follow(0, &suspect.expression, 30));
        }
        (Category::StackSmashing | Category::HeapCorruption | Category::DoubleFree | Category::UseAfterFree, _) => {}
        (_, Some(suspect)) if !suspect.is_traceable => {}
        (_, Some(suspect)) if thrown::given_error(evidence).is_some() => match thrown::makers(&evidence.made_at) {
            makers if makers.is_empty() => backtrack.follow_error(&suspect.expression),
            makers => backtrack.found.extend(makers),
        },
        (_, Some(suspect)) => {
            backtrack.follow(0, &suspect.expression, if suspect.is_confirmed { 0 } else { 10 });
            if !suspect.is_confirmed {
                backtrack.follow_calls(0);
                // Nothing singles the suspect out, so the line's other values may be the bad one.
                let code = frames.first().map(|frame| super::gather::code_of(frame)).unwrap_or_default();
                let is_other = |path: &syntax::Path| {
                    !suspect.expression.starts_with(path.text)
                        && frames[0].values.contains_key(path.text)
                        && !path.after.starts_with(['(', '[', '-'])
                };
                syntax::paths(&code)
                    .into_iter()
                    .filter(is_other)
                    .take(2)
                    .for_each(|other| backtrack.follow(0, other.text, 20));
            }
        }
        (_, None) => backtrack.follow_calls(0),
    }
    backtrack.best()
}

/// With no second run, the lines of the failing file that could do this kind of damage. Where it has many, only those
/// of the functions on the stack are more than a guess.
fn risky_lines(frames: &[&Frame], category: Category) -> Vec<Candidate> {
    let Some((frame, source)) = frames.first().and_then(|frame| Some((*frame, frame.source.as_ref()?))) else {
        return Vec::new();
    };
    let (risk, why) = match category {
        Category::DoubleFree | Category::UseAfterFree => (pattern!(r"(?-u)\bfree\(|\bdelete\b"), "also frees"),
        _ => (
            pattern!(r"(?-u)\b(?:strcpy|strcat|sprintf|gets|memcpy|memset|memmove)\(|\[[a-z]\w*(?:\+\+)?\] = "),
            "could write out of bounds",
        ),
    };
    let own = source.function_at(frame.line).filter(|_| category == Category::StackSmashing);
    let lines = own.map_or(1..=source.line_count(), |function| function.line..=function.end);
    let at = |line: usize| Frame {
        line,
        function: source.function_at(line).map(|function| function.name.clone()).unwrap_or_default(),
        ..frame.clone()
    };
    let is_risky = |line: &usize| {
        risk.is_match(source.code(*line))
            && (*line != frame.line || own.is_some())
            && source.function_at(*line).is_some()
    };
    let mut risky: Vec<usize> = lines.filter(is_risky).collect();
    if risky.len() > FEW_RISKY_LINES {
        let callers = frames.iter().filter(|caller| caller.path == frame.path).take(MAX_CHAIN);
        let spans = callers.filter_map(|caller| Some((source.function_at(caller.line)?, caller.line)));
        let nearest = spans.map(|(function, line)| {
            let mut own: Vec<usize> = (function.line..=function.end).filter(is_risky).collect();
            own.sort_by_key(|other| other.abs_diff(line));
            own
        });
        risky = nearest.flatten().collect();
    }
    risky.into_iter().take(3).map(|line| Candidate::at(&at(line), why, COMPUTES_IT)).collect()
}

fn selection(evidence: &Evidence, chosen: Option<&Frame>) -> FrameSelection {
    let passed: Vec<&Frame> =
        evidence.frames.iter().take_while(|frame| !chosen.is_some_and(|chosen| std::ptr::eq(*frame, chosen))).collect();
    let why = |frame: &&Frame| match (&frame.path, frame.is_project) {
        (_, true) => format!("{}: not part of the recursion", frame.function),
        (Some(_), _) => format!("{}: library or runtime source", frame.function),
        (None, _) => format!("{}: no source", frame.function),
    };
    let reason = match chosen {
        None => "no frame is the project's",
        Some(frame) if frame.source.is_none() => "the first frame in the program's own module",
        Some(_) => "the first frame with project source",
    };
    let skipped = passed.iter().skip(passed.len().saturating_sub(MAX_SKIPPED)).map(why).collect();
    let inside = passed
        .last()
        .filter(|frame| !frame.is_project && chosen.is_some() && matches!(evidence.failure, Failure::Fault { .. }));
    FrameSelection {
        reason: reason.into(),
        skipped_count: passed.len(),
        skipped,
        inside: inside
            .map(|frame| frame.function.clone())
            .filter(|name| name.starts_with(char::is_alphabetic) || name.starts_with("__") && !name.starts_with("___"))
            .or_else(|| evidence.generated_frame().map(|frame| Place::of(frame).render())),
    }
}

fn operands(evidence: &Evidence, frame: Option<&Frame>, suspect: Option<&Suspect>) -> Operands {
    let mut values: IndexMap<String, String> =
        suspect.iter().filter_map(|suspect| Some((suspect.expression.clone(), suspect.value.clone()?))).collect();
    let code = frame.map(Frame::statement).unwrap_or_default();
    let guarded = frame.filter(|_| thrown::given_error(evidence).is_none());
    let guard = guarded.and_then(|frame| suspects::guard_of(frame.source.as_ref()?, frame.line)).unwrap_or_default();
    for path in syntax::paths(&guard).into_iter().chain(syntax::paths(&code)) {
        // An owner is left out where its field is shown.
        let is_owner = frame.is_some_and(|frame| {
            frame.values.keys().any(|other| {
                other.len() > path.text.len()
                    && other.starts_with(path.text)
                    && syntax::field(other).is_some()
                    && syntax::root(other) == syntax::root(path.text)
            })
        });
        if let Some(value) = frame
            .and_then(|frame| frame.values.get(path.text))
            .filter(|value| values.len() < MAX_VALUES && !is_owner && *value != OPTIMISED_OUT)
        {
            values.insert(path.text.into(), value.clone());
        }
    }
    let instruction = evidence.instruction.as_ref();
    let registers: IndexMap<String, u64> = instruction
        .iter()
        .flat_map(|instruction| &instruction.registers)
        .filter_map(|name| Some((name.clone(), *evidence.registers.get(name)?)))
        .collect();
    let holds = |value: &str, register: u64| {
        debugger::run::parse_address(value).filter(|_| value.starts_with("0x")).or(value.parse().ok()) == Some(register)
    };
    let tied = suspect.and_then(|suspect| {
        registers.iter().find(|(_, register)| suspect.value.as_deref().is_some_and(|value| holds(value, **register)))
    });
    Operands {
        instruction: instruction.map(|instruction| instruction.text.clone()),
        suspect: suspect.map(|suspect| suspect.expression.clone()),
        suspect_register: tied.map(|(name, _)| name.clone()),
        registers: registers.iter().map(|(name, value)| (name.clone(), format!("{value:#x}"))).collect(),
        values,
    }
}

/// Each place once, with how often it is on the stack.
fn chain(frames: &[&Frame], is_whole: bool) -> Vec<Place> {
    let mut places: IndexMap<(&str, usize), Place> = IndexMap::new();
    for frame in frames {
        let place =
            places.entry((&frame.function, frame.line)).or_insert_with(|| Place { code: None, ..Place::of(frame) });
        place.repeats = Some(place.repeats.unwrap_or(0) + 1);
    }
    let finish = |place: Place| Place {
        is_deeper: !is_whole && place.repeats > Some(2),
        repeats: place.repeats.filter(|count| *count > 1),
        ..place
    };
    places.into_values().take(MAX_CHAIN).map(finish).collect()
}

fn hypotheses(classification: &Classification, suspect: Option<&Suspect>, producers: &[Candidate]) -> Vec<Hypothesis> {
    let mut evidence = vec![classification.summary.clone()];
    evidence.extend(
        suspect
            .filter(|suspect| suspect.is_confirmed)
            .map(|suspect| format!("{} was read at the failing line", suspect.expression)),
    );
    let hypothesis = |(rank, producer): (usize, &Candidate)| {
        let confidence = match (producer.is_observed, rank, suspect.is_some_and(|suspect| suspect.is_confirmed)) {
            (true, 0, _) => Confidence::High,
            (false, 0, true) => Confidence::Medium,
            _ => Confidence::Low,
        };
        let basis = if producer.is_observed { "seen in a run" } else { "inferred from the source" };
        let evidence = evidence.iter().filter(|_| rank == 0).cloned().chain([basis.into()]).collect();
        Hypothesis {
            statement: format!("The cause is at {}:{}: {}", producer.file, producer.line, producer.why),
            evidence,
            confidence: confidence.min(classification.confidence),
        }
    };
    let mut all: Vec<Hypothesis> = producers.iter().take(2).enumerate().map(hypothesis).collect();
    if all.is_empty() && classification.category != Category::NoCrash {
        all.push(Hypothesis {
            statement: format!("A {} whose cause the stack does not show", classify::word(classification.category)),
            evidence,
            confidence: Confidence::Low,
        });
    }
    all
}
