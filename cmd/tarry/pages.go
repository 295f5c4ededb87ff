package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"tarry/internal/api"
)

// paging is how much of a listing is wanted, and from where.
type paging struct {
	limit int
	page  string
}

func pageFlags(cmd *cobra.Command, what string) *paging {
	p := new(paging)
	cmd.Flags().IntVar(&p.limit, "limit", api.DefaultPage, "list at most `N` "+what+"; 0 lists all")
	cmd.Flags().StringVar(&p.page, "page", "", "go on from where an earlier listing stopped, by the `TOKEN` that it gave")
	return p
}

// readPages returns as much as is wanted, and the token of what follows.
func readPages[T any](p *paging, read func(page string, size int) (_ []T, next string, _ error)) (all []T, next string, _ error) {
	if p.limit < 0 {
		return nil, "", fmt.Errorf("--limit: %d is negative", p.limit)
	}
	all, next = []T{}, p.page
	for more := true; more; more = next != "" && (p.limit == 0 || len(all) < p.limit) {
		size := api.MaxPage
		if p.limit > 0 {
			size = min(size, p.limit-len(all))
		}
		part, following, err := read(next, size)
		if err != nil {
			return nil, "", err
		}
		all, next = append(all, part...), following
	}
	return all, next, nil
}

func (r remote) noteMore(next string) {
	if next != "" && !r.asJSON {
		r.note("There are more: add --limit 0 for all, or --page %s", next)
	}
}
