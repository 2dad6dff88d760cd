//! Counts packets for each input port, and drops those too short to be Ethernet frames.
//!
//! docs/programs.md has the command that builds it.
#![no_std]
#![no_main]

use core::mem::transmute;

const DROP: u32 = 1;
const PASS: u32 = 2;

#[repr(C)]
pub struct Context {
    data: *const u8,
    data_end: *const u8,
    port: u32,
}

/// Type, key size, value size, entries, flags, id and pinning.
#[repr(C)]
pub struct Map([u32; 7]);

#[unsafe(no_mangle)]
#[unsafe(link_section = "maps")]
static mut PACKETS: Map = Map([2, 4, 8, 16, 0, 0, 0]);

fn counter(port: u32) -> Option<&'static mut u64> {
    // A helper is called through its number.
    let lookup: extern "C" fn(*mut Map, &u32) -> *mut u64 = unsafe { transmute(1usize) };
    unsafe { lookup(&raw mut PACKETS, &port).as_mut() }
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "bpffilter")]
pub extern "C" fn main(context: &Context) -> u32 {
    if let Some(count) = counter(context.port) {
        *count += 1;
    }
    if context.data.wrapping_add(14) > context.data_end { DROP } else { PASS }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
