//! Writes an x86-64 minidump with one thread and one module, byte by byte.

pub const BASE: u64 = 0x5555_0000_0000;
pub const STACK: u64 = 0x7ffc_0000_0000;
pub const THREAD: u32 = 7;
pub const LINUX: u32 = 0x8201;

pub struct Dump {
    pub platform: u32,
    pub module: String,
    /// The CodeView record, which holds the debug id.
    pub record: Vec<u8>,
    pub offset: u64,
    pub stack: Vec<u64>,
    pub crashed: bool,
    /// Further streams, by type.
    pub extra: Vec<(u32, Vec<u8>)>,
}

pub fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn longs(longs: &[u64]) -> Vec<u8> {
    longs.iter().flat_map(|long| long.to_le_bytes()).collect()
}

/// Returns the location: size, then offset.
fn append(file: &mut Vec<u8>, bytes: &[u8]) -> Vec<u8> {
    let location = words(&[bytes.len() as u32, file.len() as u32]);
    file.extend(bytes);
    location
}

fn padded(parts: &[&[u8]], size: usize) -> Vec<u8> {
    let mut bytes = parts.concat();
    bytes.resize(size, 0);
    bytes
}

impl Dump {
    pub fn linux(build_id: &[u8], offset: u64, stack: Vec<u64>) -> Self {
        let record = [b"LEpB", build_id].concat();
        Self { platform: LINUX, module: "/opt/app".into(), record, offset, stack, crashed: true, extra: Vec::new() }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut file = vec![0; 32];
        // rax, rcx, rdx, rbx, rsp, ten more and r15, rip.
        let registers = longs(&[&[0x45, 0, 0, 0, STACK][..], &[0; 11], &[BASE + self.offset]].concat());
        let context = append(&mut file, &padded(&[&[0; 48], &words(&[0x10_000f]), &[0; 68], &registers], 1232));
        let stack = [longs(&[STACK]), append(&mut file, &longs(&self.stack))].concat();
        // mov dword [rax], ecx
        let code = [longs(&[BASE + self.offset]), append(&mut file, &padded(&[&[0x89, 0x08]], 16))].concat();
        let name: Vec<u8> = self.module.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let name = append(&mut file, &[words(&[name.len() as u32]), name].concat());
        let record = append(&mut file, &self.record);

        let module = [&words(&[1])[..], &longs(&[BASE]), &words(&[0x10_0000, 0, 0]), &name[4..], &[0; 52], &record];
        let mut streams = vec![
            (7, padded(&[&words(&[9, 0, 0, 0, 0, self.platform])], 56)),
            (3, [words(&[1, THREAD, 0, 0, 0, 0, 0]), stack.clone(), context.clone()].concat()),
            (4, padded(&module, 112)),
            (5, [words(&[2]), stack, code].concat()),
        ];
        if self.crashed {
            let exception = padded(&[&words(&[THREAD, 0, 11, 1]), &longs(&[0, 0x45])], 160);
            streams.push((6, [exception, context].concat()));
        }
        streams.extend(self.extra.clone());
        let entries = streams.iter().flat_map(|(kind, bytes)| [words(&[*kind]), append(&mut file, bytes)]);
        let directory: Vec<u8> = entries.flatten().collect();
        let directory = append(&mut file, &directory);
        file[..16].copy_from_slice(&[b"MDMP", &words(&[0xa793, streams.len() as u32])[..], &directory[4..]].concat());
        file
    }
}
