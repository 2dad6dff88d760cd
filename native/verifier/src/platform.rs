//! A guest's helpers and a program's maps, in the form that PREVAIL asks for.

use std::collections::BTreeMap;
use std::sync::Mutex;

use prevail::elf_loader::UnmarshalError;
use prevail::ir::unmarshal::conformance_groups;
use prevail::linux::spec_prototypes::HelperPrototype;
use prevail::platform::EbpfPlatform;
use prevail::spec::config::EbpfVerifierOptions;
use prevail::spec::ebpf_base::{EbpfArgumentType, EbpfCtxDescriptor, EbpfReturnType};
use prevail::spec::type_descriptors::{
    EbpfMapDescriptor, EbpfMapType, EbpfMapValueType, EbpfProgramType, ProgramInfo,
};

use crate::request::{Argument, Context, Helper, Request, Returns};

pub struct Platform<'a> {
    request: &'a Request,
    helpers: BTreeMap<i32, HelperPrototype>,
    /// The index of each map, by the number that PREVAIL knows it by.
    order: Vec<usize>,
    pub info: ProgramInfo,
}

impl<'a> Platform<'a> {
    pub fn new(request: &'a Request) -> Self {
        // To PREVAIL, one of two maps may be any map between them. So like stands next to like.
        let mut order: Vec<_> = (0..request.maps.len()).collect();
        order.sort_by_key(|&index| {
            let map = &request.maps[index];
            (map.key_size, map.value_size, map.map_type, map.read_only)
        });
        let number = |index| order.iter().position(|&each| each == index).map_or(-1, |n| n as i32);
        let maps = request.maps.iter().enumerate().map(|(index, map)| EbpfMapDescriptor {
            original_fd: number(index),
            map_type: map.map_type,
            key_size: map.key_size,
            value_size: map.value_size,
            max_entries: map.length,
            inner_map_fd: map.inner.map_or(-1, number),
            ..Default::default()
        });
        let info = ProgramInfo {
            map_descriptors: maps.collect(),
            program_type: EbpfProgramType {
                ctx_descriptor: Some(intern(&request.context)),
                is_privileged: request.context.privileged,
                ..Default::default()
            },
            supported_conformance_groups: conformance_groups::DEFAULT_GROUPS,
            ..Default::default()
        };
        let helpers = request.helpers.iter().map(|helper| (helper.id, prototype(helper)));
        Self { request, helpers: helpers.collect(), order, info }
    }
}

/// PREVAIL wants a static layout, so each distinct one is kept for good.
fn intern(context: &Context) -> &'static EbpfCtxDescriptor {
    static LAYOUTS: Mutex<Vec<&EbpfCtxDescriptor>> = Mutex::new(Vec::new());
    let &Context { size, data, end, meta, .. } = context;
    let layout = EbpfCtxDescriptor { size, data, end, meta };
    let mut known = LAYOUTS.lock().expect("nothing panics under this lock");
    known.iter().copied().find(|other| **other == layout).unwrap_or_else(|| {
        known.push(Box::leak(Box::new(layout)));
        known[known.len() - 1]
    })
}

fn prototype(helper: &Helper) -> HelperPrototype {
    use EbpfArgumentType as To;
    HelperPrototype {
        name: "this helper",
        return_type: match helper.returns {
            Returns::Integer => EbpfReturnType::Integer,
            Returns::ValueOrNull => EbpfReturnType::PtrToMapValueOrNull,
            Returns::IntegerOrNoReturn => EbpfReturnType::IntegerOrNoReturnIfSucceed,
            Returns::Unsupported => EbpfReturnType::Unsupported,
            Returns::RecordOrNull => EbpfReturnType::PtrToAllocMemOrNull,
        },
        argument_type: std::array::from_fn(|i| match helper.arguments.get(i) {
            None | Some(Argument::Ignored) => To::DontCare,
            Some(Argument::Anything) => To::Anything,
            Some(Argument::Size) => To::ConstSize,
            Some(Argument::SizeOrZero) => To::ConstSizeOrZero,
            Some(Argument::Context) => To::PtrToCtx,
            Some(Argument::Map) => To::PtrToMap,
            Some(Argument::ProgramMap) => To::PtrToMapOfPrograms,
            Some(Argument::Key) => To::PtrToMapKey,
            Some(Argument::Value) => To::PtrToMapValue,
            Some(Argument::Readable) => To::PtrToReadableMem,
            Some(Argument::ReadableOrNull) => To::PtrToReadableMemOrNull,
            Some(Argument::Writable) => To::PtrToWritableMem,
            Some(Argument::Unsupported) => To::Unsupported,
            Some(Argument::RecordSize) => To::ConstAllocSizeOrZero,
            Some(Argument::Record) => To::PtrToAllocMem,
            Some(Argument::ValueToFill) => To::PtrToUninitMapValue,
        }),
        reallocate_packet: helper.moves_packet,
        ctx_descriptor: None,
        unsupported: false,
        might_sleep: false,
        zero_args_mask: 0,
        allowed_map_types: helper.map_types,
    }
}

impl EbpfPlatform for Platform<'_> {
    fn get_program_type(&self, _section: &str, _path: &str) -> EbpfProgramType {
        self.info.program_type.clone()
    }

    fn get_helper_prototype(&self, id: i32) -> &HelperPrototype {
        &self.helpers[&id]
    }

    fn try_get_helper_prototype(&self, id: i32) -> Option<&HelperPrototype> {
        self.helpers.get(&id)
    }

    fn is_helper_usable(&self, id: i32) -> bool {
        self.helpers.contains_key(&id)
    }

    fn get_map_descriptor(&self, number: i32) -> Option<&EbpfMapDescriptor> {
        self.order.get(number as usize).map(|&index| &self.info.map_descriptors[index])
    }

    fn is_map_read_only(&self, number: i32) -> bool {
        self.order.get(number as usize).is_some_and(|&index| self.request.maps[index].read_only)
    }

    /// Every object lies between 2^16 and 2^31, so a pointer this far outside one fits 32 bits.
    fn pointer_slack(&self) -> i64 {
        1 << 15
    }

    fn get_map_type(&self, map_type: u32) -> EbpfMapType {
        let value_type = match self.request.maps.iter().find(|map| map.map_type == map_type) {
            Some(map) if map.holds_programs => EbpfMapValueType::Program,
            Some(map) if map.inner.is_some() => EbpfMapValueType::Map,
            _ => EbpfMapValueType::Any,
        };
        let name = String::new();
        EbpfMapType { platform_specific_type: map_type, name, is_array: false, value_type }
    }

    fn supported_conformance_groups(&self) -> u32 {
        self.info.supported_conformance_groups
    }

    // The rest serves PREVAIL's ELF loader. Programs arrive here already linked.

    fn map_record_size(&self) -> usize {
        unreachable!()
    }

    fn parse_maps_section(
        &mut self,
        _: &mut Vec<EbpfMapDescriptor>,
        _: &[u8],
        _: usize,
        _: usize,
        _: &EbpfVerifierOptions,
    ) {
        unreachable!()
    }

    fn resolve_inner_map_references(
        &self,
        _: &mut Vec<EbpfMapDescriptor>,
    ) -> Result<(), UnmarshalError> {
        unreachable!()
    }
}
