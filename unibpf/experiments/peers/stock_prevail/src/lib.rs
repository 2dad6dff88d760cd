//! Unpatched PREVAIL, from instructions to a verdict, for a program of type `executable`.

use prevail::crab::{ebpf_domain::DomainContext, var_registry::VariableRegistry};
use prevail::ir::{program::Program, unmarshal::unmarshal};
use prevail::linux::linux_platform::LinuxPlatform;
use prevail::spec::type_descriptors::ProgramInfo;
use prevail::spec::{config::EbpfVerifierOptions, ebpf_base::EbpfCtxDescriptor, vm_isa::EbpfInst};

static EXECUTABLE: EbpfCtxDescriptor = EbpfCtxDescriptor { size: 24, data: 0, end: 8, meta: 16 };

/// # Safety
/// `code` points to `count` instructions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn verify(code: *const EbpfInst, count: usize) -> bool {
    let code = unsafe { std::slice::from_raw_parts(code, count) };
    let (platform, options) = (LinuxPlatform::new(), EbpfVerifierOptions::default());
    let mut info = ProgramInfo::default();
    info.program_type.ctx_descriptor = Some(&EXECUTABLE);
    let sequence = unmarshal(code, &mut Vec::new(), &info, &platform, &options).unwrap();
    let program = Program::from_sequence(&sequence, &mut info, &platform, &options).unwrap();
    let context = DomainContext::new(&info, &program, &options, &platform);
    !prevail::fwd_analyzer::analyze(&program, &context, &mut VariableRegistry::new()).failed
}
