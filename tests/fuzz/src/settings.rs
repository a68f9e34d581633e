//! What people type as settings.

use twinrail_actors::settings::Settings;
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

/// `name=value`.
pub const VALUES: Target = Target {
    name: "setting-values",
    run: |input| {
        let text = String::from_utf8_lossy(input);
        let (name, value) = text.split_once('=').unwrap_or((&text, ""));
        let mut settings = Settings::default();
        if settings.set(name, value).is_err() {
            return assert_eq!(settings, Settings::default(), "a refused value changes nothing");
        }
        let mut copy = Settings::default();
        settings.list().iter().for_each(|setting| copy.set(setting.name, &setting.value).unwrap());
        assert_eq!(copy, settings, "what is shown reads back");
    },
    seeds: || {
        Settings::default().list().iter().map(|setting| format!("{}={}", setting.name, setting.value).into()).collect()
    },
};
