/* Puts the __shared__ variables side by side, so that they can be filled with junk. */
SECTIONS {
  .shared_memory (NOLOAD) : ALIGN(8) {
    HIDDEN(shared_begin = .);
    *(.bss.*B6shared*)
    . = ALIGN(8);
    HIDDEN(shared_end = .);
  }
}
INSERT BEFORE .bss;
