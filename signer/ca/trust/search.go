package trust

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// maxPathLength counts the certificate and the anchor.
	maxPathLength = 12
	// maxRoutes ends a search through a mesh of cross-certificates.
	maxRoutes = 16
)

// relevance orders the reasons why paths failed. The highest is the one that the user reads.
type relevance int

const (
	missingIssuer relevance = iota + 1
	badSignature
	untrustedRoot
	unfitCA
	brokenConstraint
)

// search finds the routes from one certificate to the anchors, depth first.
type search struct {
	anchors, listed *Bundle
	anchorsField    string
	offered         []offer
	at              time.Time
	budget          *Budget

	routes    []route
	failure   error
	relevance relevance
}

// offer is a certificate from the CA, which is parsed only if a path needs it.
type offer struct {
	der, subject []byte
	node         *node
	err          error
}

func newSearch(store Store, offered [][]byte, at time.Time, budget *Budget) *search {
	s := &search{
		anchors: store.Anchors, listed: cmp.Or(store.Listed, noBundle), anchorsField: cmp.Or(store.AnchorsField, defaultAnchorsField),
		offered: make([]offer, len(offered)), at: at, budget: budget,
	}
	s.anchors.index()
	s.listed.index()
	for i, der := range offered {
		s.offered[i] = offer{der: der, subject: outlineOf(der).subject}
	}
	return s
}

var noBundle = &Bundle{}

func (s *search) run(certificate *x509.Certificate) ([]route, error) {
	leaf := cmp.Or(s.known(certificate.Raw), &node{Certificate: certificate})
	if err := leaf.checkValidAt(s.at); err != nil {
		return nil, err
	}
	s.extend(path{leaf})
	switch {
	case len(s.routes) > 0:
		return s.routes, nil
	case s.isAnchor(leaf):
		return []route{{path: path{leaf}}}, nil
	case s.budget.exhausted():
		return nil, ErrBudget
	}
	if missing, ok := errors.AsType[*MissingIssuerError](s.failure); ok && !missing.otherKey && s.knowsInOtherEncoding(missing.Name) {
		return nil, fmt.Errorf("the CA %s encodes its name differently, in string type or case, in its own certificate and in those that it issues; "+
			"Go programs such as cert-manager cannot link them, so have the CA use one encoding", quoted(missing.Name))
	}
	return nil, s.failure
}

// extend records each route that starts with p. It reports whether some path reached an anchor,
// even if that one broke a constraint.
func (s *search) extend(p path) (anchored bool) {
	top := p.top()
	isAnchor := s.isAnchor(top)
	if top.isSelfSigned(s.budget) {
		if isAnchor {
			s.accept(route{path: p, toRoot: true})
			return true
		}
		if s.relevance < untrustedRoot {
			s.fail(untrustedRoot, fmt.Errorf("its root %s is not in %s; add it if it is yours", top.name(), s.anchorsField))
		}
		// A CA may sign its responses under another certificate for the key that we trust.
		return len(p) == 1 && s.climb(p)
	}
	// An issuing CA among the anchors ends the path only if its own root is not among them too.
	anchored = s.climb(p)
	if isAnchor && !anchored {
		s.accept(route{path: p})
	}
	return anchored || isAnchor
}

// climb extends a path by each CA that issued its top.
func (s *search) climb(p path) (anchored bool) {
	top := p.top()
	if len(p) == maxPathLength {
		s.fail(unfitCA, fmt.Errorf("its chain has more than %d certificates", maxPathLength))
		return false
	}
	var likely, unlikely []*node
	for _, parent := range s.parentsOf(top) {
		if top.namesOtherKey(parent) {
			unlikely = append(unlikely, parent)
		} else {
			likely = append(likely, parent)
		}
	}
	// Key identifiers are only hints, and a CA that was certified again may have a new one.
	for _, parents := range [][]*node{likely, unlikely} {
		for _, parent := range parents {
			if len(s.routes) < maxRoutes && s.links(p, parent) && s.extend(append(slices.Clip(p), parent)) {
				anchored = true
			}
		}
		if anchored {
			return true
		}
	}
	s.fail(missingIssuer, &MissingIssuerError{Name: top.RawIssuer, anchorsField: s.anchorsField, otherKey: len(unlikely) > 0})
	return false
}

// links reports whether a parent issued the path's top, and is fit to.
func (s *search) links(p path, parent *node) bool {
	if !s.budget.pay(stepCost+times(len(parent.Raw), hashCost)) || p.loopsWith(parent) {
		return false
	}
	child := p.top()
	unfit := cmp.Or(parent.checkMayIssue(s.isAnchor(parent)), parent.checkValidAt(s.at))
	if unfit != nil {
		if s.budget.pay(describingCost(parent)) && !child.namesOtherKey(parent) {
			s.fail(unfitCA, unfit)
		}
		return false
	}
	err := child.checkSignatureFrom(parent, s.budget)
	if err != nil && !child.namesOtherKey(parent) && s.relevance < badSignature {
		s.fail(badSignature, fmt.Errorf("the signature of %s on %s does not verify: %s", parent.name(), child.name(), plain(err)))
	}
	return err == nil
}

// describingCost is what it takes to name a certificate in an error.
func describingCost(n *node) time.Duration {
	return times(min(len(n.RawSubject), maxQuotedNameSize), decodeCost)
}

func (s *search) accept(r route) {
	if err := checkConstraints(r.path, s.at, s.budget); err != nil {
		s.budget.pay(times(maxQuotedNameSize, decodeCost)) // The error has named a CA.
		s.fail(brokenConstraint, err)
	} else if !s.budget.exhausted() { // Or else a root above this anchor may have gone unseen.
		s.routes = append(s.routes, r)
	}
}

func (s *search) fail(r relevance, err error) {
	if r > s.relevance {
		s.failure, s.relevance = err, r
	}
}

// parentsOf lists the certificates that have the name of a child's issuer, anchors first.
func (s *search) parentsOf(child *node) []*node {
	name := child.RawIssuer
	parents := slices.Concat(s.anchors.bySubject[string(name)], s.listed.bySubject[string(name)])
	if !s.budget.pay(times(len(parents)+len(s.offered), comparisonCost+times(len(name), 1)/8)) {
		return nil
	}
	unusable := cmp.Or(s.anchors.unusable[string(name)], s.listed.unusable[string(name)])
	for i := range s.offered {
		o := &s.offered[i]
		if !bytes.Equal(o.subject, name) {
			continue
		}
		if s.open(o); o.err != nil {
			unusable = o.err
		} else if !slices.ContainsFunc(parents, func(n *node) bool { return n.Equal(o.node.Certificate) }) {
			parents = append(parents, o.node)
		}
	}
	if unusable != nil {
		s.fail(unfitCA, unusable)
	}
	return parents
}

// open parses an offer, once.
func (s *search) open(o *offer) {
	if o.node != nil || o.err != nil {
		return
	}
	if o.node = s.known(o.der); o.node != nil {
		return
	}
	if !s.budget.pay(stepCost + times(min(len(o.der), MaxCertificateSize), parseCost)) {
		o.err = ErrBudget
		return
	}
	certificate, err := ParseCertificate(o.der)
	o.node, o.err = &node{Certificate: certificate}, err
}

func (s *search) known(der []byte) *node {
	return cmp.Or(s.anchors.byDER[string(der)], s.listed.byDER[string(der)], s.anchors.recall(der))
}

func (s *search) isAnchor(n *node) bool { return s.anchors.byDER[string(n.Raw)] != nil }

// remember keeps what the next response is likely to offer again: the CAs, and a responder.
func (s *search) remember(p path) {
	for _, n := range p {
		offered := slices.ContainsFunc(s.offered, func(o offer) bool { return bytes.Equal(o.der, n.Raw) })
		if offered && s.known(n.Raw) == nil {
			s.anchors.remember(n)
		}
	}
}

// knowsInOtherEncoding reports whether some certificate's subject is this name to a directory, but not to Go.
func (s *search) knowsInOtherEncoding(name []byte) bool {
	var subjects [][]byte
	for _, o := range s.offered {
		subjects = append(subjects, o.subject)
	}
	for _, certificate := range slices.Concat(s.listed.Certificates, s.anchors.Certificates) {
		subjects = append(subjects, certificate.RawSubject)
	}
	// This only improves a message, so it leaves the response's budget alone, and has a small one.
	budget := Budget{spent: budgetLimit * 9 / 10}
	if !budget.pay(times(len(name), decodeCost)) {
		return false
	}
	wanted := canonical(name)
	return slices.ContainsFunc(subjects, func(subject []byte) bool {
		return !bytes.Equal(subject, name) && budget.pay(times(len(subject), decodeCost)) && canonical(subject) == wanted
	})
}
