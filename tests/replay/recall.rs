//! Compares the built-in ranker with plain BM25, on whole cases with their labels.

use std::{
    collections::{BTreeSet, HashMap},
    io::{BufRead, Write},
};

use anyhow::Result;
use rust_stemmers::{Algorithm, Stemmer};
use serde::Deserialize;
use tower_toolcall::{
    Definition, Error, Search,
    search::{Query, Ranker},
};

use crate::{
    recording::register,
    search::{Given, found},
};

const RESAMPLES: usize = 10_000;

#[derive(Deserialize)]
struct Case {
    id: String,
    given: Given,
    expected: Expected,
}

#[derive(Deserialize)]
struct Expected {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
struct Task {
    queries: Vec<usize>,
    /// Each needed tool, under any of its names.
    tools: Vec<Vec<String>>,
}

impl Task {
    fn recall(&self, found: &[Vec<String>]) -> f64 {
        let is_found = |name| self.queries.iter().any(|query| found[*query].contains(name));
        self.tools.iter().filter(|names| names.iter().any(is_found)).count() as f64 / self.tools.len() as f64
    }
}

pub async fn replay(cases: impl BufRead, mut output: impl Write) -> Result<()> {
    for line in cases.lines() {
        let Case { id, given, expected: Expected { tasks } } = serde_json::from_str(&line?)?;
        let (tools, _) = register(given.tools)?;
        let mut recalls = Vec::new();
        for search in [Search::with_ranker(Plain), Search::new()] {
            let found = found(&search, &tools, &given.queries).await?;
            recalls.push(Vec::from_iter(tasks.iter().map(|task| task.recall(&found))));
        }
        let gains: Vec<_> = recalls[0].iter().zip(&recalls[1]).map(|(plain, ours)| ours - plain).collect();
        let (plain, ours, gain, (low, high)) = (mean(&recalls[0]), mean(&recalls[1]), mean(&gains), interval(&gains));
        let (tools, tasks) = (tools.len(), tasks.len());
        writeln!(
            output,
            "{id}: {tools} tools, {tasks} tasks, plain {plain:.3}, built in {ours:.3}, gain {gain:+.3} ({low:+.3} to {high:+.3})"
        )?;
    }
    Ok(())
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The 95% percentile bootstrap interval of the mean.
fn interval(values: &[f64]) -> (f64, f64) {
    let mut random = fastrand::Rng::with_seed(0);
    let resample = |_| mean(&Vec::from_iter(values.iter().map(|_| values[random.usize(..values.len())])));
    let mut means: Vec<_> = (0..RESAMPLES).map(resample).collect();
    means.sort_by(f64::total_cmp);
    (means[RESAMPLES / 40], means[RESAMPLES - 1 - RESAMPLES / 40])
}

/// BM25 (k1 1.2, b 0.75) over the name three times, the description, and each parameter's name and description.
struct Plain;

impl Ranker for Plain {
    /// How often each function has each word, and the length of each function.
    type Index = (HashMap<String, HashMap<usize, f64>>, Vec<f64>);

    async fn index(&self, functions: &[Definition]) -> Result<Self::Index, Error> {
        let (mut postings, mut lengths) = Self::Index::default();
        for (place, function) in functions.iter().enumerate() {
            let parameters = function.parameters()["properties"].as_object().into_iter().flatten();
            let parameters = parameters.flat_map(|(name, it)| [name, it["description"].as_str().unwrap_or_default()]);
            let texts = [function.name(); 3].into_iter().chain([function.description()]).chain(parameters);
            let words: Vec<_> = texts.flat_map(words).collect();
            lengths.push(words.len() as f64);
            words.into_iter().for_each(|word| *postings.entry(word).or_default().entry(place).or_default() += 1.0);
        }
        Ok((postings, lengths))
    }

    async fn rank(&self, (postings, lengths): &Self::Index, query: Query<'_>) -> Result<Vec<usize>, Error> {
        let (mut scores, count, mean_length) = (vec![0.0; lengths.len()], lengths.len() as f64, mean(lengths));
        for having in BTreeSet::from_iter(words(query.text)).iter().filter_map(|word| postings.get(word)) {
            let rarity = ((count - having.len() as f64 + 0.5) / (having.len() as f64 + 0.5)).ln_1p();
            for (place, times) in having {
                scores[*place] += rarity * times / (times + 1.2 * (0.25 + 0.75 * lengths[*place] / mean_length));
            }
        }
        let mut places = query.candidates.to_vec();
        places.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        Ok(places)
    }
}

/// Splits `snake_case` and `camelCase`, stems English, and takes each Chinese character as a word.
fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for c in text.chars() {
        let is_han = |c| ('\u{4E00}'..='\u{9FFF}').contains(&c);
        if is_han(c) || is_han(last) || (c.is_uppercase() && (last.is_lowercase() || last.is_numeric())) {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
        last = c;
    }
    let stemmer = Stemmer::create(Algorithm::English);
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| stemmer.stem(word).into_owned()).collect()
}
