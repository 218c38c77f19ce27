//! The memory operand of one instruction, in AT&T or Intel syntax for x86, or in arm64's.

use debugger::pattern;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Instruction {
    pub text: String,
    pub mnemonic: String,
    /// The registers that make up the address, base first. For a jump, call or division, the register operand.
    pub registers: Vec<String>,
    /// `None` when it names no memory.
    pub writes: Option<bool>,
}

impl Instruction {
    pub fn parse(text: &str) -> Self {
        let text = pattern!(r"\s+[#;] .*|\s+<.*|\s+//.*")
            .replace(text.trim(), "")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let bare = pattern!(r"^(?:lock|rep[a-z]*|notrack|bnd) ").replace(&text, "").into_owned();
        let (mnemonic, operands) = bare.split_once(' ').unwrap_or((&bare, ""));
        let operands = toolkit::text::split_list(operands);
        let is_att = bare.contains(['%', '$']) || !bare.contains('[');
        let is_memory = |operand: &&str| {
            operand.contains(['(', '[']) || is_att && operand.starts_with(|c: char| c.is_ascii_digit())
        };
        let at = if is_att { operands.iter().rposition(is_memory) } else { operands.iter().position(is_memory) };
        let only_reads =
            pattern!("^(?:v?p?cmp|test|i?div|push|call|j|v?u?comis|ld|bt[lqw]?$|prefetch|fld)").is_match(mnemonic);
        let writes =
            at.map(|at| mnemonic.starts_with("st") || !only_reads && at == if is_att { operands.len() - 1 } else { 0 });
        let is_branch_or_division = pattern!("^(?:call|jmp|i?div|bl?r$)").is_match(mnemonic);
        let operand = at
            .map(|at| operands[at])
            .or(operands.first().copied().filter(|_| is_branch_or_division))
            .unwrap_or_default();
        let registers = pattern!(r"(?-u)\b(?:[re](?:[abcd]x|[sd]i|[sb]p)|r\d+d?|[xw]\d+|sp)\b")
            .find_iter(operand)
            .map(|name| name.as_str().into())
            .collect();
        Self { mnemonic: mnemonic.into(), registers, writes, text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operands_are_read_in_each_syntax() {
        let cases = [
            ("mov    0x8(%rax),%rdx", "rax", Some(false)),
            ("movl   $0x1, 0x10(%rdi,%rcx,4)", "rdi rcx", Some(true)),
            ("cmpl $0x0,(%r12)", "r12", Some(false)),
            ("rep stos %al,%es:(%rdi)", "rdi", Some(true)),
            ("movl $0x1,0x0", "", Some(true)),
            ("call *%rdx", "rdx", None),
            ("idiv %ecx", "ecx", None),
            ("mov byte [eax + 0x4], 0x1", "eax", Some(true)),
            ("ldr w0, [x1, #8]", "x1", Some(false)),
            ("strb w2, [x0, x3]", "x0 x3", Some(true)),
            ("blr x8", "x8", None),
        ];
        for (text, registers, writes) in cases {
            let instruction = Instruction::parse(text);
            assert_eq!((instruction.registers.join(" "), instruction.writes), (registers.into(), writes), "{text}");
        }
    }
}
