//! A directed graph for reachability, which several analyses ask about.

use std::iter::successors;

/// Nodes are numbered from 0. Each has a linked list of edges, so that a node costs no allocation.
pub(crate) struct Graph {
    /// For each node, its latest edge.
    latest: Vec<Option<usize>>,
    /// For each edge, where it leads, and the edge before it from the same node.
    edges: Vec<(usize, Option<usize>)>,
}

impl Graph {
    pub fn new(nodes: usize) -> Graph {
        Graph { latest: vec![None; nodes], edges: Vec::new() }
    }

    pub fn add_node(&mut self) -> usize {
        self.latest.push(None);
        self.latest.len() - 1
    }

    pub fn link(&mut self, from: usize, to: usize) {
        let earlier = self.latest[from].replace(self.edges.len());
        self.edges.push((to, earlier));
    }

    /// Adds the reverse of each edge.
    pub fn make_undirected(&mut self) {
        let edges =
            (0..self.latest.len()).flat_map(|from| self.next(from).map(move |to| (from, to)));
        Vec::from_iter(edges).into_iter().for_each(|(from, to)| self.link(to, from));
    }

    /// The nodes that an edge leads to from `node`.
    pub fn next(&self, node: usize) -> impl Iterator<Item = usize> {
        successors(self.latest[node], |edge| self.edges[*edge].1).map(|edge| self.edges[edge].0)
    }

    /// For each node, whether it is one of `roots` or a path leads to it from one.
    pub fn reached(&self, roots: Vec<usize>) -> Vec<bool> {
        self.reached_through(roots, |_| true)
    }

    /// The same, counting only the paths whose nodes are all open.
    pub fn reached_through(
        &self,
        mut roots: Vec<usize>,
        is_open: impl Fn(usize) -> bool,
    ) -> Vec<bool> {
        let mut reached = vec![false; self.latest.len()];
        while let Some(node) = roots.pop() {
            if is_open(node) && !std::mem::replace(&mut reached[node], true) {
                roots.extend(self.next(node));
            }
        }
        reached
    }
}
