//! Host lists and host files, as users of Open MPI, MPICH and PBS write them.

use std::net::Ipv6Addr;

use anyhow::{Context, bail, ensure};

/// One mention of a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What ssh is given: `host` or `user@host`.
    pub name: String,
    /// How many ranks it takes in each turn.
    pub slots: usize,
    /// The most ranks that it takes in all.
    pub max_slots: Option<usize>,
}

/// Reads entries that are separated by commas, such as `node0:4,node1`.
pub fn parse_list(list: &str) -> anyhow::Result<Vec<Entry>> {
    let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
    some(items.map(|item| entry(item).with_context(|| format!("`{}`", item.escape_debug()))).collect())
}

/// Reads a file with one entry to a line, such as `node0 slots=4 # the fast one`.
pub fn parse_file(text: &str) -> anyhow::Result<Vec<Entry>> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']));
    let lines = lines.map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim()));
    let entries = lines
        .filter(|(_, line)| !line.is_empty())
        .map(|(number, line)| entry(line).with_context(|| format!("line {number}, `{}`", line.escape_debug())));
    some(entries.collect())
}

fn some(entries: anyhow::Result<Vec<Entry>>) -> anyhow::Result<Vec<Entry>> {
    let entries = entries?;
    ensure!(!entries.is_empty(), "it names no host");
    Ok(entries)
}

fn entry(text: &str) -> anyhow::Result<Entry> {
    let text = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let mut words = text.split_whitespace();
    let first = words.next().unwrap_or_default();
    let (mut user, address) = first.rsplit_once('@').map_or((None, first), |(user, address)| (Some(user), address));
    let (host, slots) = host_and_slots(address)?;
    let (mut slots, mut max_slots) = (slots.map(count).transpose()?, None);
    for word in words {
        let (key, value) = word.split_once('=').unwrap_or_default();
        match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "cpu" | "count" => ensure!(slots.replace(count(value)?).is_none(), "it gives the slots twice"),
            "max_slots" => max_slots = Some(count(value)?),
            "user" | "username" => user = Some(value),
            _ => bail!("after a host, expected slots=N, max_slots=N or user=NAME"),
        }
    }
    let slots = slots.or(max_slots).unwrap_or(1);
    ensure!(max_slots.is_none_or(|max| slots <= max), "slots is more than max_slots");
    ensure!(user.is_none_or(is_name), "the user name is not valid");
    Ok(Entry { name: user.map_or(host.into(), |user| format!("{user}@{host}")), slots, max_slots })
}

fn host_and_slots(address: &str) -> anyhow::Result<(&str, Option<&str>)> {
    let is_ipv6 = |text: &str| text.parse::<Ipv6Addr>().is_ok();
    if is_ipv6(address) {
        return Ok((address, None));
    }
    let split = address.rsplit_once(':').filter(|_| !address.ends_with(']'));
    let (host, slots) = split.map_or((address, None), |(host, slots)| (host, Some(slots)));
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(host) if is_ipv6(host) => Ok((host, slots)),
        None if is_name(host) => Ok((host, slots)),
        _ => bail!("expected one host name or address, such as node0, node0:4 or [fd00::1]:4"),
    }
}

/// A name goes to ssh as an argument, so it must not look like an option.
fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.starts_with('-') && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c))
}

fn count(text: &str) -> anyhow::Result<usize> {
    text.parse::<u32>().ok().map(|count| count as usize).context("a number of slots must be a whole number")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(entries: anyhow::Result<Vec<Entry>>) -> String {
        let entries = entries.unwrap().into_iter().map(|entry| format!("{} {}", entry.name, entry.slots));
        entries.collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn every_dialect_reads_alike() {
        for text in [
            "a slots=4\nb slots=2\n",
            "a:4\nb:2",
            "\u{feff}# nodes\r\n\r\n  a\tSLOTS = 4 # fast\r\nb cpu=2\r\n\r\n",
            "a max-slots=4\rb slots=2 max_slots=8\r",
        ] {
            assert_eq!(summary(parse_file(text)), "a 4, b 2", "{text:?}");
        }
        assert_eq!(summary(parse_list(" a:4, b:2,")), "a 4, b 2");
    }

    #[test]
    fn users_and_addresses_are_kept() {
        let entries = parse_list("me@a:2,b user=you,10.0.0.1:3,fd00::1,[fd00::1]:4,[::1]");
        assert_eq!(summary(entries), "me@a 2, you@b 1, 10.0.0.1 3, fd00::1 1, fd00::1 4, ::1 1");
    }

    #[test]
    fn a_mistake_names_its_line() {
        for (line, cause) in [
            ("b slots=four", "whole number"),
            ("b:-1", "whole number"),
            ("b slot=4", "expected slots=N"),
            ("b c", "expected slots=N"),
            ("b:2 slots=4", "twice"),
            ("b slots=4 max_slots=2", "more than max_slots"),
            ("-v", "host name"),
            ("b;c", "host name"),
            ("node[1-4]", "host name"),
            ("-v@b", "user name"),
        ] {
            let error = format!("{:#}", parse_file(&format!("a\r\n\r\n{line}")).unwrap_err());
            assert!(error.starts_with(&format!("line 3, `{line}`")) && error.contains(cause), "{error}");
        }
        assert_eq!(parse_file("# nothing\n").unwrap_err().to_string(), "it names no host");
    }
}
