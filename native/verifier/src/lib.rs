//! A C interface to PREVAIL. `verifier.h` declares it.

mod analysis;
mod cases;
mod limits;
mod lookups;
mod meeting;
mod paths;
mod platform;
mod reach;
mod request;
mod rules;

use std::ffi::{CStr, CString, c_char};

use request::{Finding, Request, Verdict};

/// # Safety
/// `request` is a C string and `code` points to `size` readable bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unibpf_verify(
    request: *const c_char,
    code: *const u8,
    size: usize,
    interrupted: extern "C" fn() -> bool,
) -> *mut c_char {
    let (request, code) =
        unsafe { (CStr::from_ptr(request), std::slice::from_raw_parts(code, size)) };
    let mut verdict = Verdict::default();
    match serde_json::from_slice::<Request>(request.to_bytes()) {
        Ok(request) => {
            let (outcome, peak) = limits::enforce(&request.limits, interrupted, || {
                analysis::analyse(&request, code, &mut verdict)
            });
            verdict.finding = match outcome {
                // What the first pass found says more than that the second hit a limit.
                Err(stop) if matches!(stop.kind, "time" | "memory") => {
                    verdict.finding.or(Some(stop))
                }
                _ => outcome.err(),
            };
            verdict.memory = peak;
        }
        Err(error) => verdict.finding = Some(Finding::new("failure", error, None)),
    }
    let json = serde_json::to_vec(&verdict).expect("a verdict is plain data");
    CString::new(json).expect("JSON holds no NUL").into_raw()
}

/// # Safety
/// `verdict` came from `unibpf_verify` and is freed once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn unibpf_verdict_free(verdict: *mut c_char) {
    drop(unsafe { CString::from_raw(verdict) });
}
