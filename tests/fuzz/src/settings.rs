//! What people type as settings.

use twinrail_transports::interfaces::Filter;

use crate::{Target, texts};

pub const RAILS: Target = Target {
    name: "rails",
    run: |input| {
        if let Ok(filter) = String::from_utf8_lossy(input).parse::<Filter>() {
            assert_eq!(filter.to_string().parse().ok(), Some(filter), "what is shown reads back");
        }
    },
    seeds: || texts(&["eth0, 10.1.0.0/16,^docker*", "fd00::/8,^10.0.0.1"]),
};
