// expect: panic
struct Latencies {
    sorted: Vec<u32>,
}

impl Latencies {
    fn new(mut samples: Vec<u32>) -> Self {
        samples.sort_unstable();
        Self { sorted: samples }
    }

    fn at_rank(&self, rank: usize) -> u32 {
        self.sorted[rank] // CRASH
    }

    fn percentile(&self, percent: usize) -> u32 {
        let rank = self.sorted.len() * percent / 100; // PRODUCER
        self.at_rank(rank)
    }
}

fn main() {
    let latencies = Latencies::new(vec![12, 48, 7, 31, 19]);
    for percent in [50, 90, 100] {
        println!("p{percent} = {} ms", latencies.percentile(percent));
    }
}
