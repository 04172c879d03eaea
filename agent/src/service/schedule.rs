//! How the agent shares its time: equally between devices, and at most half of it for reduction.

use std::time::{Duration, Instant};

use proto::task::Work;
use proto::{Duty, Offer, Reduce, ReduceTask, Want};

use super::wire;

/// How long a lease of seeds should take.
pub(super) const LEASE_SECONDS: f64 = 0.5;
/// A device that had no work is owed no more time than this.
const MAX_LAG_SECONDS: f64 = 2.0;
/// More labs than this do not speed up one reduction.
const MAX_WIDTH: usize = 8;
/// How far reduction may overdraw its half before it is interrupted.
const OVERDRAFT_SECONDS: f64 = 10.0;
/// Errors in a row, of the farm's own, after which a device is rested.
const MAX_ERRORS: u32 = 5;
/// So many crashes and hangs in a row speak of a broken device, not of so many bugs.
const MAX_CRASHES: u32 = 20;
/// Each rest with no passing case since the last is twice as long, up to 64 times this.
const FIRST_REST: Duration = Duration::from_secs(60);

struct Rest {
    /// Never, for a browser that has left.
    until: Option<Instant>,
    trouble: String,
}

struct Account {
    device: gpu::Device,
    duty: Duty,
    /// Spent on seeds, with an advance for each lease under way.
    seconds: f64,
    seeds: u32,
    tasks: usize,
    errors: u32,
    crashes: u32,
    rests: u32,
    rest: Option<Rest>,
}

impl Account {
    fn offer(&self) -> Offer {
        Offer {
            device: Some(wire::device(&self.device)),
            duty: self
                .rest
                .as_ref()
                .map_or(self.duty, |_| Duty::Resting)
                .into(),
            index: self.device.address.index as u32,
            trouble: self.rest.iter().map(|rest| rest.trouble.as_str()).collect(),
        }
    }

    /// Returns whether it was working.
    fn begin_rest(&mut self, trouble: &str, is_final: bool) -> bool {
        let was_working = self.rest.is_none();
        if was_working || is_final {
            let until = Instant::now() + FIRST_REST * (1 << self.rests.min(6));
            self.rests += 1;
            self.rest = Some(Rest {
                until: (!is_final).then_some(until),
                trouble: trouble.into(),
            });
        }
        was_working
    }

    /// A browser's tab runs one job at a time.
    fn is_serial(&self) -> bool {
        self.device.address.tab.is_some()
    }
}

pub(super) struct Schedule {
    jobs: usize,
    /// The coordinator knows a device by its index here.
    accounts: Vec<Account>,
    reducing: usize,
    /// Slot time spent searching, less that spent reducing while seeds waited.
    credit: f64,
    pub last_error: String,
}

impl Schedule {
    pub fn new(jobs: usize) -> Self {
        Self {
            jobs,
            accounts: Vec::new(),
            reducing: 0,
            credit: 0.0,
            last_error: String::new(),
        }
    }

    /// Adds a device, in the place of a browser that has left if there is one.
    pub fn add(&mut self, device: gpu::Device, duty: Duty) -> u32 {
        let vacant = |old: &Account| {
            old.rest.as_ref().is_some_and(|rest| rest.until.is_none()) && old.tasks == 0
        };
        let index = self
            .accounts
            .iter()
            .position(vacant)
            .unwrap_or(self.accounts.len());
        let account = Account {
            device,
            duty,
            seconds: 0.0,
            seeds: 1,
            tasks: 0,
            errors: 0,
            crashes: 0,
            rests: 0,
            rest: None,
        };
        match self.accounts.get_mut(index) {
            Some(place) => *place = account,
            None => self.accounts.push(account),
        }
        index as u32
    }

    pub fn offers(&self) -> impl Iterator<Item = Offer> {
        self.accounts.iter().map(Account::offer)
    }

    pub fn offer(&self, index: u32) -> Offer {
        self.accounts[index as usize].offer()
    }

    /// The device that an earlier process offered so.
    pub fn find(&self, earlier: &Offer) -> Option<u32> {
        let is_same = |offer: Offer| {
            let devices = offer.device.zip(earlier.device.as_ref());
            offer.index == earlier.index && devices.is_some_and(|(now, then)| now.is_kind_of(then))
        };
        Some(self.offers().position(is_same)? as u32)
    }

    pub fn device(&self, index: u32) -> &gpu::Device {
        &self.accounts[index as usize].device
    }

    /// The devices that can take a task, with the one that has had the least time first.
    pub fn wants(&self) -> Vec<Want> {
        let free = |account: &Account| {
            account.rest.is_none() && !(account.is_serial() && account.tasks > 0)
        };
        let mut free: Vec<_> = (0..)
            .zip(&self.accounts)
            .filter(|(_, account)| free(account))
            .collect();
        free.sort_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds));
        free.into_iter()
            .map(|(device, account)| Want {
                device,
                seeds: account.seeds,
            })
            .collect()
    }

    fn half(&self) -> usize {
        (self.jobs / 2).max(1)
    }

    pub fn appetite(&self, allowed: bool) -> Reduce {
        if !allowed {
            Reduce::Never
        } else if self.reducing < self.half() && self.credit >= 0.0 {
            Reduce::First
        } else {
            Reduce::WhenIdle
        }
    }

    /// How many slots a reduction gets.
    pub fn width(&self, device: u32, task: &ReduceTask) -> usize {
        if self.accounts[device as usize].is_serial() {
            return 1;
        }
        let share = if task.idle { self.jobs } else { self.half() };
        (share.saturating_sub(self.reducing) / (task.waiting as usize + 1)).clamp(1, MAX_WIDTH)
    }

    /// With more than one slot, the other half keeps searching.
    pub fn is_overdrawn(&self, task: &ReduceTask, seconds: f64) -> bool {
        self.jobs == 1 && !task.idle && seconds > self.credit + OVERDRAFT_SECONDS
    }

    pub fn begin(&mut self, device: u32, work: &Work, slots: usize) {
        self.accounts[device as usize].tasks += 1;
        match work {
            Work::Search(_) => {
                let floor = self.accounts[device as usize].seconds - MAX_LAG_SECONDS;
                for account in &mut self.accounts {
                    account.seconds = account.seconds.max(floor);
                }
                self.accounts[device as usize].seconds += LEASE_SECONDS;
            }
            Work::Reduce(_) => self.reducing += slots,
            Work::Check(_) | Work::Script(_) => {}
        }
    }

    pub fn end(&mut self, device: u32, work: &Work, slots: usize, seconds: f64) {
        self.accounts[device as usize].tasks -= 1;
        match work {
            Work::Search(_) => {
                self.accounts[device as usize].seconds += seconds - LEASE_SECONDS;
                self.credit += seconds;
            }
            Work::Reduce(task) => {
                self.reducing -= slots;
                if !task.idle {
                    self.credit -= seconds * slots as f64;
                }
            }
            Work::Check(_) | Work::Script(_) => {}
        }
    }

    /// Sizes the device's next lease. It grows by steps, since a few quick seeds prove little.
    pub fn measure(&mut self, device: u32, seeds: u32, seconds: f64) {
        let account = &mut self.accounts[device as usize];
        let fitting = (f64::from(seeds) * LEASE_SECONDS / seconds) as u32;
        account.seeds = fitting.clamp(1, account.seeds.saturating_mul(2));
    }

    pub fn note_success(&mut self, device: u32) {
        let account = &mut self.accounts[device as usize];
        (account.errors, account.crashes, account.rests) = (0, 0, 0);
    }

    /// Returns whether this crash or hang is the one that rests the device.
    pub fn note_crash(&mut self, device: u32) -> bool {
        let account = &mut self.accounts[device as usize];
        (account.errors, account.crashes) = (0, account.crashes + 1);
        account.crashes >= MAX_CRASHES
            && account.begin_rest(
                &format!("{MAX_CRASHES} cases in a row crashed or hung"),
                false,
            )
    }

    /// Returns whether this error is the one that rests the device.
    pub fn note_error(&mut self, device: u32, error: &str, is_final: bool) -> bool {
        self.last_error = error.into();
        let account = &mut self.accounts[device as usize];
        account.errors += 1;
        (is_final || account.errors >= MAX_ERRORS) && account.begin_rest(error, is_final)
    }

    /// Ends the rests that are over, and returns whether there was one.
    pub fn wake(&mut self, now: Instant) -> bool {
        let mut woke = false;
        for account in &mut self.accounts {
            let is_over = |rest: &mut Rest| rest.until.is_some_and(|until| until <= now);
            if account.rest.take_if(is_over).is_some() {
                (account.errors, account.crashes, woke) = (0, 0, true);
            }
        }
        woke
    }

    /// Whether no device can be used at all, after so many rests each.
    pub fn is_hopeless(&self, rests: u32) -> bool {
        let broken = |account: &Account| {
            account.rest.is_some() && account.errors > 0 && account.rests >= rests
        };
        self.accounts.iter().all(broken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(jobs: usize, devices: usize) -> Schedule {
        let mut schedule = Schedule::new(jobs);
        for _ in 0..devices {
            schedule.add(gpu::Device::default(), Duty::Search);
        }
        schedule
    }

    #[test]
    fn a_slow_and_a_fast_device_get_equal_time_in_leases_of_their_size() {
        let seconds_per_seed = [0.002, 0.2];
        let (mut schedule, mut spent) = (schedule(1, 2), [0.0_f64; 2]);
        let work = Work::Search(Default::default());
        for _ in 0..400 {
            let Want { device, seeds } = schedule.wants()[0];
            let seconds = f64::from(seeds) * seconds_per_seed[device as usize];
            assert!(seconds <= LEASE_SECONDS);
            schedule.begin(device, &work, 1);
            schedule.measure(device, seeds, seconds);
            schedule.end(device, &work, 1, seconds);
            spent[device as usize] += seconds;
        }
        assert!(
            spent[0] > 50.0 && (spent[0] - spent[1]).abs() < 1.0,
            "{spent:?}"
        );
    }

    #[test]
    fn reduction_takes_half_of_the_slots_while_seeds_wait_and_all_after() {
        let mut schedule = schedule(8, 1);
        let task = ReduceTask::default();
        assert_eq!(
            (schedule.appetite(true), schedule.width(0, &task)),
            (Reduce::First, 4)
        );
        assert_eq!(
            schedule.width(
                0,
                &ReduceTask {
                    idle: true,
                    ..task.clone()
                }
            ),
            8
        );
        schedule.begin(0, &Work::Reduce(task), 4);
        assert_eq!(schedule.appetite(true), Reduce::WhenIdle);
    }

    #[test]
    fn a_device_that_keeps_failing_rests_ever_longer_until_a_case_passes() {
        let mut schedule = schedule(1, 1);
        let rest = |schedule: &mut Schedule| {
            let rested: Vec<_> = (0..MAX_CRASHES).map(|_| schedule.note_crash(0)).collect();
            assert_eq!(
                rested.iter().position(|&rests| rests),
                Some(rested.len() - 1)
            );
            assert!(schedule.wants().is_empty() && schedule.offer(0).duty() == Duty::Resting);
            let after = |minutes: u64| Instant::now() + Duration::from_secs(60 * minutes);
            (0..100)
                .find(|&minutes| schedule.wake(after(minutes)))
                .unwrap()
        };
        assert_eq!([0; 3].map(|_| rest(&mut schedule)), [1, 2, 4]);
        schedule.note_success(0);
        assert_eq!(rest(&mut schedule), 1);
        assert_eq!(schedule.offer(0).duty(), Duty::Search);
    }

    #[test]
    fn a_single_slot_searches_for_as_long_as_it_reduced() {
        let mut schedule = schedule(1, 1);
        let (reduce, search) = (
            Work::Reduce(Default::default()),
            Work::Search(Default::default()),
        );
        for (work, seconds, next) in [
            (&reduce, 3.0, Reduce::WhenIdle),
            (&search, 2.0, Reduce::WhenIdle),
            (&search, 1.0, Reduce::First),
        ] {
            schedule.begin(0, work, 1);
            schedule.end(0, work, 1, seconds);
            assert_eq!(schedule.appetite(true), next);
        }
    }
}
