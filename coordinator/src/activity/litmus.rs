//! The outcomes of litmus tests, added up by device kind, test and variant.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use proto::Histogram;

use crate::store::Table;
use crate::{Result, Store};

/// A test observes four values of two bits at most.
const MAX_OUTCOMES: usize = 256;
const MAX_OUTCOME_BYTES: usize = 32;

/// Each test's and variant's place in the catalogue. Others are not kept, which bounds the store.
static PLACES: LazyLock<BTreeMap<(String, String), usize>> = LazyLock::new(|| {
    let tests = generator::litmus::tests();
    let names = tests.iter().flat_map(|test| {
        let variants = test.variants().into_iter();
        variants.map(|variant| (test.name().to_owned(), variant.to_string()))
    });
    names.zip(0..).collect()
});

fn place(histogram: &Histogram) -> Option<usize> {
    let names = (histogram.test.clone(), histogram.variant.clone());
    PLACES.get(&names).copied()
}

#[derive(Default)]
pub(crate) struct Histograms {
    /// By place and kind.
    all: BTreeMap<(usize, u32), Histogram>,
    unsaved: BTreeSet<(usize, u32)>,
}

impl Histograms {
    pub fn load(store: &Store) -> Result<Self> {
        let records = store.load::<Histogram>(Table::Histogram)?.into_values();
        let all = records.filter_map(|record| Some(((place(&record)?, record.kind), record)));
        Ok(Self {
            all: all.collect(),
            ..Self::default()
        })
    }

    pub fn save(&mut self, store: &mut Store) {
        for key in std::mem::take(&mut self.unsaved) {
            let record = &self.all[&key];
            let name = format!("{}-{}-{}", record.kind, record.test, record.variant);
            store.put(Table::Histogram, name, record);
        }
    }

    pub fn add(&mut self, kind: u32, new: &Histogram) {
        let Some(place) = place(new).filter(|_| new.seconds > 0.0 && new.seconds.is_finite())
        else {
            return;
        };
        let sum = self.all.entry((place, kind)).or_insert_with(|| Histogram {
            kind,
            test: new.test.clone(),
            variant: new.variant.clone(),
            ..Default::default()
        });
        sum.seconds += new.seconds;
        for bin in new
            .bins
            .iter()
            .filter(|bin| bin.outcome.len() <= MAX_OUTCOME_BYTES)
        {
            match sum
                .bins
                .binary_search_by(|old| old.outcome.cmp(&bin.outcome))
            {
                Ok(index) => {
                    sum.bins[index].count = sum.bins[index].count.saturating_add(bin.count)
                }
                Err(index) if sum.bins.len() < MAX_OUTCOMES => sum.bins.insert(index, bin.clone()),
                Err(_) => {}
            }
        }
        self.unsaved.insert((place, kind));
    }

    /// In the catalogue's order.
    pub fn iter(&self) -> impl Iterator<Item = &Histogram> {
        self.all.values()
    }
}
