//! Sums up the graph of tokens as an [`Order`](crate::ir::Order) for each node.

use warptile_tile_ir as tile;

use crate::ir::{Graph, Kind, Node, Value};

const READ: u8 = 1;
const WRITE: u8 = 2;
const WAIT: u8 = 4;

pub struct Tokens {
    count: usize,
    /// Pairs of tokens, of which the second follows the first.
    edges: Vec<[usize; 2]>,
    /// The nodes that take or give a token.
    users: Vec<(Value, [Option<usize>; 2])>,
}

fn action(node: &Node) -> u8 {
    match &node.kind {
        Kind::Access(access) if access.is_weak_load() => READ,
        Kind::Access(_) | Kind::AliasFence => WRITE,
        Kind::WaitForPrevious => WAIT,
        _ => 0,
    }
}

impl Tokens {
    pub fn new(count: usize) -> Tokens {
        Tokens { count, edges: Vec::new(), users: Vec::new() }
    }

    pub fn flow(&mut self, from: tile::Value, to: tile::Value) {
        self.edges.push([from.index(), to.index()]);
    }

    pub fn thread(&mut self, node: Value, taken: Option<tile::Value>, given: Option<tile::Value>) {
        taken.zip(given).into_iter().for_each(|(from, to)| self.flow(from, to));
        self.users.push((node, [taken, given].map(|token| token.map(tile::Value::index))));
    }

    /// For each token, the actions that reach it going from the `from` end of each edge to the other.
    fn reach(&self, graph: &Graph, from: usize) -> Vec<u8> {
        let mut next = vec![Vec::new(); self.count];
        self.edges.iter().for_each(|edge| next[edge[from]].push(edge[1 - from]));
        let seed = |(node, ends): &(Value, [Option<usize>; 2])| {
            Some((ends[1 - from]?, action(&graph[*node])))
        };
        let mut work: Vec<(usize, u8)> = self.users.iter().filter_map(seed).collect();
        let mut reached = vec![0; self.count];
        while let Some((token, actions)) = work.pop() {
            if actions & !reached[token] != 0 {
                reached[token] |= actions;
                work.extend(next[token].iter().map(|token| (*token, actions)));
            }
        }
        reached
    }

    pub fn order(&self, graph: &mut Graph) {
        let (before, after) = (self.reach(graph, 0), self.reach(graph, 1));
        for (node, [taken, given]) in &self.users {
            let before = taken.map_or(0, |token| before[token]);
            let after = given.map_or(0, |token| after[token]);
            let order = &mut graph.nodes[*node].order;
            [order.follows_reads, order.follows_writes, order.follows_wait] =
                [READ, WRITE, WAIT].map(|action| before & action != 0);
            [order.precedes_reads, order.precedes_writes] =
                [READ, WRITE].map(|action| after & action != 0);
        }
    }
}
