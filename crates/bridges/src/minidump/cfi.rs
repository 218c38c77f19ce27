//! Steps from a frame to its caller by a program's `.eh_frame`, since optimised code keeps no frame pointer. Where a
//! rule is an expression, the walker falls back on frame pointers and scanning.

use addr2line::gimli::{
    AArch64, BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindSection, Vendor, X86, X86_64,
};
use minidump_unwind::FrameWalker;
use object::{Architecture, Object, ObjectSection};

use super::search::{self, SymbolFile};
use super::{file, native};

pub struct Unwinder {
    section: Vec<u8>,
    architecture: Architecture,
    bases: BaseAddresses,
    link_base: u64,
    /// Each function's address and the offset of its entry, in order.
    index: Vec<(u64, usize)>,
}

impl Unwinder {
    pub fn load(file: &SymbolFile) -> Option<Self> {
        let bytes = file::map(&file.path).ok()?;
        let object = object::File::parse(*search::images(&bytes).get(file.image)?).ok()?;
        let section = object.section_by_name(".eh_frame")?;
        let mut unwinder = Self {
            section: section.data().ok()?.to_vec(),
            architecture: object.architecture(),
            bases: BaseAddresses::default().set_eh_frame(section.address()),
            link_base: native::link_base(&object)?,
            index: Vec::new(),
        };
        let (table, mut index) = (unwinder.table(), Vec::new());
        let mut entries = table.entries(&unwinder.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(EhFrame::cie_from_offset)
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        unwinder.index = index;
        (!unwinder.index.is_empty()).then_some(unwinder)
    }

    fn table(&self) -> EhFrame<EndianSlice<'_, LittleEndian>> {
        let mut table = EhFrame::new(&self.section, LittleEndian);
        table.set_address_size(if self.architecture == Architecture::I386 { 4 } else { 8 });
        table.set_vendor(if self.architecture == Architecture::Aarch64 { Vendor::AArch64 } else { Vendor::Default });
        table
    }

    fn name(&self, register: Register) -> Option<String> {
        let name = match self.architecture {
            Architecture::X86_64 => X86_64::register_name(register),
            Architecture::I386 => X86::register_name(register),
            Architecture::Aarch64 => AArch64::register_name(register),
            _ => None,
        };
        name.map(str::to_lowercase)
    }

    pub fn step(&self, offset: u64, walker: &mut dyn FrameWalker) -> Option<()> {
        let address = self.link_base.checked_add(offset)?;
        let (_, at) = self.index[..self.index.partition_point(|(start, _)| *start <= address)].last()?;
        let (table, mut context) = (self.table(), UnwindContext::new());
        let entry = table.fde_from_offset(&self.bases, EhFrameOffset(*at), EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(&table, &self.bases, &mut context, address).ok()?;
        let CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
        let cfa = walker.get_callee_register(&self.name(*register)?)?.checked_add_signed(*offset)?;

        let link = entry.cie().return_address_register();
        // A leaf function on ARM64 has no rule: the address is still in its register.
        let mut return_address = self.name(link).and_then(|name| walker.get_callee_register(&name));
        for (register, rule) in row.registers() {
            let value = match rule {
                RegisterRule::Offset(offset) => walker.get_register_at_address(cfa.wrapping_add_signed(*offset)),
                RegisterRule::SameValue => continue,
                // The outermost frame: zero ends the walk.
                RegisterRule::Undefined if *register == link => Some(0),
                _ => None,
            };
            match (self.name(*register), value) {
                _ if *register == link => return_address = value,
                (Some(name), Some(value)) => _ = walker.set_caller_register(&name, value),
                (Some(name), None) => walker.clear_caller_register(&name),
                (None, _) => {}
            }
        }
        walker.set_cfa(cfa)?;
        walker.set_ra(return_address?)
    }
}
