//! A recorder that keeps every value, under a key such as `name{label=value}`.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use metrics::{
    Counter, CounterFn, Gauge, GaugeFn, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit,
};

#[derive(Default)]
pub struct Meter(Mutex<BTreeMap<String, Arc<Series>>>);

/// The values, and whether they are a counter's.
#[derive(Default)]
struct Series(Mutex<Vec<f64>>, AtomicBool);

impl Meter {
    /// The sum of each series whose key starts with `prefix`.
    pub fn sums(&self, prefix: &str) -> serde_json::Value {
        let all = self.0.lock().unwrap();
        let sum = |series: &Series| series.0.lock().unwrap().iter().sum::<f64>().round() as i64;
        all.iter().filter_map(|(key, series)| Some((key.strip_prefix(prefix)?, sum(series)))).collect()
    }

    pub fn is_counter(&self, prefix: &str) -> bool {
        self.0.lock().unwrap().iter().any(|(key, series)| key.starts_with(prefix) && series.1.load(Relaxed))
    }

    fn series(&self, key: &Key) -> Arc<Series> {
        let labels: Vec<_> = key.labels().map(|label| format!("{}={}", label.key(), label.value())).collect();
        self.0.lock().unwrap().entry(format!("{}{{{}}}", key.name(), labels.join(","))).or_default().clone()
    }
}

impl Recorder for Meter {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.series(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.series(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.series(key))
    }
}

impl HistogramFn for Series {
    fn record(&self, value: f64) {
        self.0.lock().unwrap().push(value);
    }
}

impl CounterFn for Series {
    fn increment(&self, value: u64) {
        self.1.store(true, Relaxed);
        self.record(value as f64);
    }

    fn absolute(&self, value: u64) {
        self.set(value as f64);
    }
}

impl GaugeFn for Series {
    fn increment(&self, value: f64) {
        self.record(value);
    }

    fn decrement(&self, value: f64) {
        self.record(-value);
    }

    fn set(&self, value: f64) {
        *self.0.lock().unwrap() = vec![value];
    }
}
