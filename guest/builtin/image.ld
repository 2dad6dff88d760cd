/* The build sets image_ram, the address at which RAM starts. */
ENTRY(image_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    rodata PT_LOAD FLAGS(4);
    data PT_LOAD FLAGS(6);
    note PT_NOTE FLAGS(4);
}

SECTIONS {
    . = image_ram + 1M;
    image_text = .;
    .text : { *(.text .text.*) } :text

    . = ALIGN(4K);
    image_rodata = .;
    .notes : {
        KEEP(*(.note.Xen))
        image_build_note = .;
        *(.note.gnu.build-id)
        image_build_note_end = .;
    } :rodata :note
    .rodata : { *(.rodata .rodata.*) } :rodata
    __patchable_function_entries : {
        __start___patchable_function_entries = .;
        *(__patchable_function_entries)
        __stop___patchable_function_entries = .;
    } :rodata
    .unibpf_settings : { KEEP(*(.unibpf_settings)) } :rodata
    /* The files that `unibpf image build` adds, as preload.c reads them. */
    .preloaded : ALIGN(8) {
        image_programs = .;
        KEEP(boot.programs(.data))
        image_programs_end = .;
        image_pipeline = .;
        KEEP(boot.pipeline(.data))
        image_pipeline_end = .;
    } :rodata

    . = ALIGN(4K);
    image_data = .;
    .data : { *(.data .data.*) } :data
    .bss : { *(.bss .bss.* COMMON) } :data

    . = ALIGN(4K);
    image_stack_guard = .;
    .stack (NOLOAD) : { . += 4K + 256K; } :data
    image_stack_top = .;
    image_end = .;
    ASSERT(image_rodata <= image_ram + 2M, "the code must fit in the first large page")
    ASSERT(image_end <= image_ram + 4M, "the image must fit in the first two large pages")

    /DISCARD/ : { *(.eh_frame .comment .init_array) }
}
