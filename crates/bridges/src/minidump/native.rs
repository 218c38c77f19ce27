//! Names and lines from DWARF, a symbol table or a PDB. The parsers borrow from their file and cannot be shared
//! between threads, as the walker demands, so each lives on a thread of its own. A panic there costs only the names.

use std::borrow::Cow;
use std::fs::File;
use std::sync::mpsc::{Receiver, Sender, channel};

use addr2line::gimli::{DwarfSections, EndianSlice, LittleEndian};
use object::{BinaryFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use pdb_addr2line::pdb::PDB;
use pdb_addr2line::{ContextPdbData, TypeFormatterFlags};

use super::file;
use super::search::{self, Kind, SymbolFile};
use super::symbols::Place;

/// A compressed section only claims its size.
const MAX_INFLATED_BYTES: u64 = 1 << 30;

pub struct Reader {
    offsets: Sender<u64>,
    answers: Receiver<Vec<Place>>,
}

impl Reader {
    /// None for a file that cannot be parsed.
    pub fn start(file: &SymbolFile) -> Option<Self> {
        let ((offsets, questions), (answer, answers), file) = (channel(), channel(), file.clone());
        let read = move || {
            let serve = |find: &dyn Fn(u64) -> Option<Vec<Place>>| {
                questions.iter().try_for_each(|offset| answer.send(find(offset).unwrap_or_default())).ok()
            };
            if file.kind == Kind::Pdb { with_pdb(&file, serve) } else { with_object(&file, serve) }
        };
        // DWARF is parsed by recursion.
        std::thread::Builder::new().stack_size(16 << 20).spawn(read).ok()?;
        let reader = Self { offsets, answers };
        reader.places(0).map(|_| reader)
    }

    /// The functions at an offset into the module, innermost first.
    pub fn places(&self, offset: u64) -> Option<Vec<Place>> {
        self.offsets.send(offset).ok()?;
        self.answers.recv().ok()
    }
}

type Find<'a> = &'a dyn Fn(u64) -> Option<Vec<Place>>;

fn with_pdb(file: &SymbolFile, serve: impl FnOnce(Find) -> Option<()>) -> Option<()> {
    let data = ContextPdbData::try_from_pdb(PDB::open(File::open(&file.path).ok()?).ok()?).ok()?;
    let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
    let context = data.make_context_with_formatter_flags(flags).ok()?;
    serve(&|offset| {
        let frames = context.find_frames(offset.try_into().ok()?).ok()??.frames.into_iter();
        let places = frames.filter_map(|frame| {
            Some(Place { function: demangle(&frame.function?), file: frame.file.map(Into::into), line: frame.line })
        });
        Some(places.collect())
    })
}

fn with_object(file: &SymbolFile, serve: impl FnOnce(Find) -> Option<()>) -> Option<()> {
    let bytes = file::map(&file.path).ok()?;
    let object = object::File::parse(*search::images(&bytes).get(file.image)?).ok()?;
    let section = |name| {
        let data = object.section_by_name(name)?.compressed_data().ok()?;
        let fits = data.uncompressed_size <= MAX_INFLATED_BYTES.max(data.data.len() as u64);
        fits.then(|| data.decompress().ok())?
    };
    let sections = DwarfSections::load(|id| Ok::<Cow<[u8]>, ()>(section(id.name()).unwrap_or_default())).ok()?;
    let dwarf = addr2line::Context::from_dwarf(sections.borrow(|data| EndianSlice::new(data, LittleEndian))).ok();
    let from_dwarf = |address| {
        let mut frames = dwarf.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        let mut places = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let (file, line) = frame.location.map_or((None, None), |at| (at.file.map(Into::into), at.line));
            places.push(Place { function: demangle(&frame.function?.raw_name().ok()?), file, line });
        }
        Some(places).filter(|places| !places.is_empty())
    };

    let symbols = object.symbols().chain(object.dynamic_symbols());
    let mut table: Vec<_> = symbols.filter(|it| it.kind() == SymbolKind::Text && it.is_definition()).collect();
    table.sort_by_key(|symbol| (symbol.address(), symbol.size()));
    let from_table = |address: u64| {
        let symbol = table[..table.partition_point(|symbol| symbol.address() <= address)].last()?;
        // Only ELF gives sizes; elsewhere a function reaches to the next, within its section.
        let section = object.section_by_index(symbol.section_index()?).ok()?;
        let inside = match symbol.size() {
            0 if object.format() != BinaryFormat::Elf => address.wrapping_sub(section.address()) < section.size(),
            size => address - symbol.address() < size,
        };
        let name = symbol.name().ok().filter(|_| inside)?;
        let name = name.strip_prefix('_').filter(|_| object.format() == BinaryFormat::MachO).unwrap_or(name);
        Some(vec![Place { function: demangle(name), file: None, line: None }])
    };

    let base = link_base(&object)?;
    serve(&|offset| {
        let address = base.checked_add(offset)?;
        from_dwarf(address).or_else(|| from_table(address))
    })
}

/// The address that the file gives to the start of the module.
pub fn link_base(object: &object::File) -> Option<u64> {
    match object.format() {
        BinaryFormat::Elf => Some(object.segments().map(|segment| segment.address()).min()? & !0xfff),
        BinaryFormat::MachO => Some(object.segments().find(|segment| segment.name() == Ok(Some("__TEXT")))?.address()),
        _ => Some(object.relative_address_base()),
    }
}

fn demangle(name: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    // Without the prefix, a C function called `f` would be read as the type `float`.
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).unwrap_or_else(|| name.into())
}
