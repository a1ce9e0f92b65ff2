package main

func Example() {
	main()
	// Output:
	// north: 12 boxes
	// south: 3 boxes
}
