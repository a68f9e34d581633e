//! Asking the processor for a cache line ahead of its use.

/// What a line is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Other cores may keep their copies.
    Read,
    /// They must give them up.
    Write,
}

/// Starts to bring the line at `address` into this core's cache. It is a hint, which other processors than x86-64 skip.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch<T>(address: *const T, access: Access) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch neither faults nor changes memory, whatever the address.
    unsafe {
        use std::arch::asm;
        match access {
            Access::Read => asm!("prefetcht0 [{}]", in(reg) address.addr(), options(nostack, preserves_flags, nomem)),
            Access::Write => asm!("prefetchw [{}]", in(reg) address.addr(), options(nostack, preserves_flags, nomem)),
        }
    }
}
