//! One rank's memory for unexpected messages, lent to its peers as credit.
//!
//! Half of the budget is split equally, so that a first message needs no grant. The other half goes to the senders that
//! run dry.

use std::mem;

use super::Id;
use crate::endpoint::Endpoint;
use crate::settings::Settings;

/// What an eager message costs besides its bytes: about its entry in the Matcher.
pub(crate) const MESSAGE_COST: u64 = 256;
/// No sender starts with more, and one that runs dry asks for at least this much.
const FIRST_ALLOWANCE: u64 = 1 << 20;
/// Enough to keep a 100 Gbit/s link busy over a round trip of 600 µs.
const LARGEST_ALLOWANCE: u64 = 8 << 20;
const FEWEST_ANNOUNCEMENTS: u64 = 256;

/// An amount of credit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Credit {
    pub bytes: u64,
    pub announcements: u64,
}

/// What a message holds of its sender's credit until it is matched.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge {
    pub account: Id<Endpoint>,
    pub bytes: u32,
    pub announced: bool,
}

struct Account {
    allowance: u64,
    /// Released, and not yet granted back.
    owed: Credit,
    /// The sender is short, so whatever is released goes back at once.
    pressing: bool,
}

pub(crate) struct Budget {
    /// What every sender starts with.
    pub initial: Credit,
    reserve: u64,
    /// By the index of each peer's Endpoint.
    accounts: Vec<Account>,
}

impl Budget {
    pub fn new(settings: &Settings, ranks: u32) -> Self {
        let (total, ranks) = (settings.unexpected_budget as u64, u64::from(ranks));
        let bytes = (total / 2 / ranks).min(FIRST_ALLOWANCE);
        let announcements = (u64::from(settings.pending_limit) / ranks).max(FEWEST_ANNOUNCEMENTS);
        Self { initial: Credit { bytes, announcements }, reserve: total - bytes * ranks, accounts: Vec::new() }
    }

    /// Opens the account of the next Endpoint.
    pub fn open(&mut self) {
        self.accounts.push(Account { allowance: self.initial.bytes, owed: Credit::default(), pressing: false });
    }

    /// Returns whether a grant is now due.
    #[inline]
    pub fn release(&mut self, charge: Charge) -> bool {
        let account = &mut self.accounts[charge.account.index as usize];
        account.owed.bytes += u64::from(charge.bytes);
        account.owed.announcements += u64::from(charge.announced);
        account.is_due(self.initial)
    }

    /// The sender ran dry: raises its allowance by at most a quarter of what is left, so that latecomers get some too.
    pub fn raise(&mut self, endpoint: Id<Endpoint>) {
        let account = &mut self.accounts[endpoint.index as usize];
        let wanted = account.allowance.max(FIRST_ALLOWANCE).min(LARGEST_ALLOWANCE - account.allowance);
        let extra = wanted.min(self.reserve / 4);
        self.reserve -= extra;
        account.allowance += extra;
        account.owed.bytes += extra;
    }

    pub fn press(&mut self, endpoint: Id<Endpoint>) {
        self.accounts[endpoint.index as usize].pressing = true;
    }

    #[inline]
    pub fn take_grant(&mut self, endpoint: Id<Endpoint>) -> Option<Credit> {
        let account = &mut self.accounts[endpoint.index as usize];
        account.is_due(self.initial).then(|| {
            account.pressing = false;
            mem::take(&mut account.owed)
        })
    }
}

impl Account {
    #[inline]
    fn is_due(&self, initial: Credit) -> bool {
        self.owed.bytes > self.allowance / 4
            || self.owed.announcements > if self.pressing { 0 } else { initial.announcements / 4 }
    }
}
