//! Unpatched PREVAIL on its own Linux platform, from linked instructions to a verdict.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_char};
use std::slice::from_raw_parts;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use prevail::crab::{ebpf_domain::DomainContext, var_registry::VariableRegistry};
use prevail::ir::{program::Program, unmarshal::unmarshal};
use prevail::linux::linux_platform::LinuxPlatform;
use prevail::platform::EbpfPlatform;
use prevail::spec::type_descriptors::{EbpfMapDescriptor, ProgramInfo};
use prevail::spec::{config::EbpfVerifierOptions, ebpf_base::EbpfCtxDescriptor, vm_isa::EbpfInst};

static EXECUTABLE: EbpfCtxDescriptor = EbpfCtxDescriptor { size: 24, data: 0, end: 8, meta: 16 };
static USED: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

/// The allocator that PREVAIL has by default. Only one thread calls, so counting takes no lock.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: isize) {
    let used = USED.load(Relaxed) + bytes;
    USED.store(used, Relaxed);
    PEAK.store(PEAK.load(Relaxed).max(used), Relaxed);
}

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn accepts(code: &[EbpfInst], mut info: ProgramInfo, platform: &LinuxPlatform) -> Option<bool> {
    let options = EbpfVerifierOptions::default();
    let sequence = unmarshal(code, &mut Vec::new(), &info, platform, &options).ok()?;
    let program = Program::from_sequence(&sequence, &mut info, platform, &options).ok()?;
    let context = DomainContext::new(&info, &program, &options, platform);
    Some(!prevail::fwd_analyzer::analyze(&program, &context, &mut VariableRegistry::new()).failed)
}

/// For a program of type `executable` that has no maps.
///
/// # Safety
/// `code` points to `count` instructions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn verify(code: *const EbpfInst, count: usize) -> bool {
    let mut info = ProgramInfo::default();
    info.program_type.ctx_descriptor = Some(&EXECUTABLE);
    accepts(unsafe { from_raw_parts(code, count) }, info, &LinuxPlatform::new()) == Some(true)
}

/// For a program of one of Linux's types. Gives the most bytes that it held, or 0 if it refuses.
///
/// # Safety
/// `code` points to `count` instructions and `maps` to `map_count` maps. `section` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn verify_with_maps(
    code: *const EbpfInst,
    count: u32,
    section: *const c_char,
    maps: *const [i32; 5],
    map_count: u32,
) -> isize {
    USED.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    let (code, section, maps) = unsafe {
        let maps = from_raw_parts(maps, map_count as usize);
        (from_raw_parts(code, count as usize), CStr::from_ptr(section), maps)
    };
    let mut platform = LinuxPlatform::new();
    for (&[kind, key, value, entries, inner], number) in maps.iter().zip(0..) {
        platform.map_descriptors.push(EbpfMapDescriptor {
            original_fd: number,
            map_type: kind as u32,
            key_size: key as u32,
            value_size: value as u32,
            max_entries: entries as u32,
            inner_map_fd: inner,
            ..Default::default()
        });
    }
    let info = ProgramInfo {
        program_type: platform.get_program_type(&section.to_string_lossy(), ""),
        map_descriptors: platform.map_descriptors.clone(),
        ..Default::default()
    };
    platform.set_program_type(&info.program_type);
    if accepts(code, info, &platform) == Some(true) { PEAK.load(Relaxed) } else { 0 }
}
