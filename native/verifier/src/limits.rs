//! Stops a verification that takes too much time, memory or stack, or is interrupted.
//!
//! Our patch has PREVAIL call `checkpoint` at each step over its graph. Unwinding from there
//! frees all that it holds, and costs far less than a process for each verification.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::time::{Duration, Instant};

use mimalloc::MiMalloc;

use crate::request::{Finding, Limits};

const STACK_LIMIT: usize = 512 * 1024;
const STEPS_PER_CHECK: u32 = 16;
const INTERRUPT_PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
struct Watch {
    limits: Limits,
    interrupted: extern "C" fn() -> bool,
    start: Instant,
    asked: Instant,
    stack: usize,
}

thread_local! {
    static WATCH: Cell<Option<Watch>> = const { Cell::new(None) };
    static STEPS: Cell<u32> = const { Cell::new(0) };
    /// Bytes in use on this thread, now and at most.
    static MEMORY: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

/// PREVAIL spends over a quarter of its time in glibc's allocator, so this wraps a faster one.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: isize) {
    MEMORY.with(|memory| memory.update(|(used, peak)| (used + bytes, peak.max(used + bytes))));
}

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker) as usize
}

fn stop(kind: &'static str) -> ! {
    panic::resume_unwind(Box::new(Finding::new(kind, "", None)))
}

pub fn checkpoint() {
    if !STEPS.replace(STEPS.get().wrapping_add(1)).is_multiple_of(STEPS_PER_CHECK) {
        return;
    }
    let Some(watch) = WATCH.get() else { return };
    let now = Instant::now();
    if (now - watch.start).as_secs_f64() > watch.limits.seconds {
        stop("time");
    }
    if MEMORY.get().1 as usize > watch.limits.memory {
        stop("memory");
    }
    if watch.stack.abs_diff(stack_position()) > STACK_LIMIT {
        stop("nesting");
    }
    if now - watch.asked > INTERRUPT_PERIOD {
        WATCH.set(Some(Watch { asked: now, ..watch }));
        if (watch.interrupted)() {
            stop("interrupted");
        }
    }
}

/// Runs `work` within `limits`, and also returns the most memory that it held.
pub fn enforce(
    limits: &Limits,
    interrupted: extern "C" fn() -> bool,
    work: impl FnOnce() -> Result<(), Finding>,
) -> (Result<(), Finding>, usize) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        prevail::cfg::graph::CHECKPOINT.get_or_init(|| checkpoint);
        // A panic in PREVAIL becomes a denial, so it must not also be printed.
        panic::set_hook(Box::new(|_| {}));
    });

    let start = Instant::now();
    let stack = stack_position();
    MEMORY.set((0, 0));
    WATCH.set(Some(Watch { limits: *limits, interrupted, start, asked: start, stack }));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        Err(payload.downcast::<Finding>().map(|finding| *finding).unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let text = text.or(payload.downcast_ref::<&str>().copied());
            Finding::new("failure", text.unwrap_or_default(), None)
        }))
    });
    WATCH.set(None);
    (outcome, MEMORY.get().1 as usize)
}
