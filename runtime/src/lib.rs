//! Twinrail.
