//! What JDWP does not tell: where a method's code can go, and which handlers a class file lists.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::packet::{In, Outcome};

const ATHROW: u8 = 191;
const MONITOR_ENTER: u8 = 194;

struct Instruction {
    opcode: u8,
    end: usize,
    jumps: Vec<usize>,
}

impl Instruction {
    fn read(code: &[u8], at: usize) -> Option<Self> {
        let opcode = *code.get(at)?;
        let word = |at: usize| Some(i32::from_be_bytes(code.get(at..at + 4)?.try_into().ok()?));
        let target = |offset: i32| at.checked_add_signed(offset as isize);
        let mut jumps = Vec::new();
        let length = match opcode {
            153..=168 | 198 | 199 => {
                jumps.push(target(i16::from_be_bytes(code.get(at + 1..at + 3)?.try_into().ok()?).into())?);
                3
            }
            200 | 201 => {
                jumps.push(target(word(at + 1)?)?);
                5
            }
            // The two kinds of switch: padding, the default, then a range and its targets, or pairs.
            170 | 171 => {
                let table = (at + 4) & !3;
                let (count, stride) = match opcode {
                    170 => (i64::from(word(table + 8)?) - i64::from(word(table + 4)?) + 1, 4),
                    _ => (word(table + 4)?.into(), 8),
                };
                let count = usize::try_from(count).ok()?;
                for offset in std::iter::once(table).chain((0..count).map(|case| table + 12 + case * stride)) {
                    jumps.push(target(word(offset)?)?);
                }
                table + 16 - stride + count * stride - at
            }
            196 if code.get(at + 1) == Some(&132) => 6,
            16 | 18 | 21..=25 | 54..=58 | 169 | 188 => 2,
            17 | 19 | 20 | 132 | 178..=184 | 187 | 189 | 192 | 193 => 3,
            196 | 197 => 4,
            185 | 186 => 5,
            _ => 1,
        };
        Some(Self { opcode, end: at + length, jumps })
    }

    fn is_return(&self) -> bool {
        (172..=177).contains(&self.opcode)
    }

    fn falls_through(&self) -> bool {
        !self.is_return() && !matches!(self.opcode, 167 | 169..=171 | ATHROW | 200)
    }
}

fn instructions(code: &[u8]) -> impl Iterator<Item = (usize, Instruction)> {
    let read = |at| Some((at, Instruction::read(code, at)?));
    std::iter::successors(read(0), move |(_, last)| read(last.end))
}

fn reachable(code: &[u8], from: usize, follows_loops: bool) -> BTreeSet<usize> {
    let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(at) = next.pop() {
        if let Some(instruction) = Instruction::read(code, at).filter(|_| seen.insert(at)) {
            next.extend(instruction.jumps.iter().filter(|target| follows_loops || **target > at));
            next.extend(instruction.falls_through().then_some(instruction.end));
        }
    }
    seen
}

/// Of the places where one line's code starts, those that begin a pass through it. A `for` line's increment only
/// carries one on, while each copy of a `finally` block begins its own.
pub fn beginnings(code: &[u8], starts: &[u64]) -> Vec<u64> {
    let (mut kept, mut covered) = (Vec::new(), BTreeSet::new());
    for start in starts {
        if !covered.contains(&(*start as usize)) {
            kept.push(*start);
            covered.extend(reachable(code, *start as usize, false));
        }
    }
    kept
}

/// Each jump back to the method's first instruction, with the place after it when the jump may not be taken.
pub fn jumps_to_start(code: &[u8]) -> Vec<(u64, Option<u64>)> {
    let jumps = instructions(code).filter(|(_, instruction)| instruction.jumps.contains(&0));
    jumps.map(|(at, jump)| (at as u64, jump.falls_through().then_some(jump.end as u64))).collect()
}

pub fn returns(code: &[u8]) -> Vec<u64> {
    instructions(code).filter(|(_, instruction)| instruction.is_return()).map(|(at, _)| at as u64).collect()
}

/// The slot of an `aload` or `astore`, whose long form has the opcode `long` and whose short ones start at `short`.
fn slot(code: &[u8], at: usize, (long, short): (u8, u8)) -> Option<u8> {
    match *code.get(at)? {
        opcode if opcode == long => code.get(at + 1).copied(),
        opcode => opcode.checked_sub(short).filter(|slot| *slot < 4),
    }
}

const ALOAD: (u8, u8) = (25, 42);
const ASTORE: (u8, u8) = (58, 75);

/// Each `synchronized` block's start, with the slot that keeps its monitor.
pub fn monitor_entries(code: &[u8]) -> Vec<(u64, u8)> {
    let stores = instructions(code).filter(|(_, instruction)| code.get(instruction.end) == Some(&MONITOR_ENTER));
    stores.filter_map(|(at, store)| Some((store.end as u64, slot(code, at, ASTORE)?))).collect()
}

/// Whether a handler always ends by throwing what it caught, as those of `finally`, `synchronized` and `try (…)` do.
pub fn rethrows(code: &[u8], handler: u64) -> bool {
    let Some(caught) = slot(code, handler as usize, ASTORE) else { return false };
    let reached = reachable(code, handler as usize, true);
    let mut endings = reached
        .iter()
        .filter_map(|at| Some((at, Instruction::read(code, *at)?)))
        .filter(|(_, last)| last.is_return() || last.opcode == ATHROW)
        .peekable();
    // One that goes back into a loop tries again.
    reached.first() == Some(&(handler as usize))
        && endings.peek().is_some()
        && endings.all(|(at, last)| {
            last.opcode == ATHROW
                && reached.range(..at).next_back().is_some_and(|before| slot(code, *before, ALOAD) == Some(caught))
        })
}

pub struct Handler {
    pub covers: std::ops::Range<u64>,
    pub start: u64,
    /// `None` takes every exception.
    pub class: Option<Arc<str>>,
}

pub struct Compiled {
    pub name: Arc<str>,
    pub signature: Arc<str>,
    pub code: Vec<u8>,
    pub handlers: Vec<Handler>,
}

/// The methods of a class file that have code.
pub fn read_class_file(bytes: Vec<u8>) -> Outcome<Vec<Compiled>> {
    let mut data = In::new(bytes);
    data.take(8)?;
    // For each constant its text, and for a class the constant that names it. A text is shared: two bytes can stand
    // for 64 KB of it, any number of times.
    let mut pool = vec![(Arc::<str>::default(), 0)];
    let size = usize::from(data.short()?);
    while pool.len() < size {
        match data.byte()? {
            1 => {
                let length = data.short()?;
                pool.push((String::from_utf8_lossy(data.take(length.into())?).into(), 0));
            }
            7 => pool.push((Arc::default(), data.short()?)),
            tag => {
                let (length, entries) = match tag {
                    5 | 6 => (8, 2),
                    8 | 16 | 19 | 20 => (2, 1),
                    15 => (3, 1),
                    _ => (4, 1),
                };
                data.take(length)?;
                pool.resize(pool.len() + entries, Default::default());
            }
        }
    }
    let constant = |index: u16| pool.get(usize::from(index)).cloned().unwrap_or_default();
    let mut class_names = HashMap::<u16, Arc<str>>::new();
    let mut class_name = |class: u16| {
        let name = constant(class).1;
        class_names.entry(name).or_insert_with(|| constant(name).0.replace('/', ".").into()).clone()
    };
    data.take(6)?;
    let interfaces = data.short()?;
    data.take(usize::from(interfaces) * 2)?;
    let mut methods = Vec::new();
    for _fields_then_methods in 0..2 {
        for _ in 0..data.short()? {
            let (_flags, name, signature) = (data.short()?, data.short()?, data.short()?);
            for _ in 0..data.short()? {
                let (attribute, mut body) = (data.short()?, In::new(data.blob()?.to_vec()));
                if &*constant(attribute).0 != "Code" {
                    continue;
                }
                body.take(4)?;
                let (code, mut handlers) = (body.blob()?.to_vec(), Vec::new());
                for _ in 0..body.short()? {
                    let (from, to, start, class) = (body.short()?, body.short()?, body.short()?, body.short()?);
                    let class = (class != 0).then(|| class_name(class));
                    handlers.push(Handler { covers: from.into()..to.into(), start: start.into(), class });
                }
                methods.push(Compiled { name: constant(name).0, signature: constant(signature).0, code, handlers });
            }
        }
    }
    Ok(methods)
}
