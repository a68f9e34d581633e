//! The user's choice of NICs.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use wildmatch::WildMatch;

/// Which NICs and addresses to use, as in `rail0,10.1.0.0/16,eth*,^docker0,^172.17.0.0/16`.
///
/// An item is a name (with `*` and `?` as wildcards, in any letter case), a subnet or an address. `^` excludes, and an
/// exclusion always wins. With no other items, everything that is not excluded is admitted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Item {
    excludes: bool,
    pattern: Pattern,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Name(String),
    Subnet(IpNet),
}

/// An item of a [`Filter`] that is neither a name nor a subnet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterError {
    item: String,
}

impl Filter {
    /// Whether the address `ip` of the NIC `name` may be used.
    pub(super) fn admits(&self, name: &str, ip: IpAddr, loopback: bool) -> bool {
        let mut included = self.patterns(false).peekable();
        let wanted = if loopback {
            included.any(|pattern| pattern.matches(name, ip) && pattern.is_specific_to_loopback())
        } else {
            included.peek().is_none() || included.any(|pattern| pattern.matches(name, ip))
        };
        wanted && !self.patterns(true).any(|pattern| pattern.matches(name, ip))
    }

    /// Whether a subnet asks for `ip`, which then goes before its NIC's other addresses.
    pub(super) fn picks(&self, ip: IpAddr) -> bool {
        self.patterns(false).any(|pattern| matches!(pattern, Pattern::Subnet(subnet) if subnet.contains(&ip)))
    }

    fn patterns(&self, excludes: bool) -> impl Iterator<Item = &Pattern> {
        self.items.iter().filter(move |item| item.excludes == excludes).map(|item| &item.pattern)
    }
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        if let Ok(subnet) = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            return Some(Self::Subnet(subnet));
        }
        let is_broken_address = text.chars().all(|c| c.is_ascii_digit() || c == '.')
            || (text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('.'));
        let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || "/:^".contains(c);
        (!is_broken_address && !text.contains(is_forbidden)).then(|| Self::Name(text.to_owned()))
    }

    fn matches(&self, name: &str, ip: IpAddr) -> bool {
        match self {
            Self::Name(pattern) => WildMatch::new_case_insensitive(pattern).matches(name),
            Self::Subnet(subnet) => subnet.contains(&ip),
        }
    }

    /// Whether a match with the loopback device was meant, unlike one by `*` or `0.0.0.0/0`.
    fn is_specific_to_loopback(&self) -> bool {
        match self {
            Self::Name(pattern) => !pattern.contains(['*', '?']),
            Self::Subnet(subnet) => subnet.network().is_loopback(),
        }
    }
}

impl FromStr for Filter {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(|item| {
            let (excludes, pattern) = item.strip_prefix('^').map_or((false, item), |rest| (true, rest.trim_start()));
            let pattern = Pattern::parse(pattern).ok_or_else(|| FilterError { item: item.to_owned() })?;
            Ok(Item { excludes, pattern })
        });
        Ok(Self { items: items.collect::<Result<_, _>>()? })
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, item) in self.items.iter().enumerate() {
            let (comma, caret) = (if index > 0 { "," } else { "" }, if item.excludes { "^" } else { "" });
            match &item.pattern {
                Pattern::Name(name) => write!(formatter, "{comma}{caret}{name}")?,
                Pattern::Subnet(subnet) => write!(formatter, "{comma}{caret}{subnet}")?,
            }
        }
        Ok(())
    }
}

impl fmt::Display for FilterError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let example = "eth0,ib*,10.1.0.0/16,^docker0";
        write!(formatter, "`{}` is neither an interface name nor a subnet; write a list such as `{example}`", self.item)
    }
}

impl std::error::Error for FilterError {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untidy_lists_read_like_clean_ones() {
        let clean = "rail0,10.1.0.0/16,eth0.100,ib*,^docker0,^fd00::/8";
        let filter: Filter = " rail0 ,, 10.1.0.0/16,eth0.100,\tib*, ^ docker0,^FD00::/8,\r\n".parse().unwrap();
        assert_eq!(filter.to_string(), clean);
        assert_eq!(clean.parse(), Ok(filter));
        assert_eq!(" , ".parse(), Ok(Filter::default()));
    }

    #[test]
    fn a_bad_item_is_named() {
        for item in ["10.1.0.0/33", "10.1.0", "10.1.*", "300.0.0.1", "fd00:::1", "eth0 eth1", "^", "^^eth0", "eth0/24"]
        {
            let error = format!("rail0,{item}").parse::<Filter>().unwrap_err();
            assert!(error.to_string().starts_with(&format!("`{item}` is")), "{error}");
        }
    }
}
