package fleet

import "github.com/geotail/geotail/geo"

// Depot is the centre of a city that vehicles drive around.
type Depot struct {
	ID string
	geo.Point
}

// Depots begin with London, whose vehicles cross the prime meridian. Bristol, Cardiff
// and Dortmund share its latitude, so a band across it meets several depots.
var Depots = []Depot{
	{"london", geo.Point{Lat: 51.51, Lon: -0.13}},
	{"bristol", geo.Point{Lat: 51.45, Lon: -2.59}},
	{"cardiff", geo.Point{Lat: 51.48, Lon: -3.18}},
	{"birmingham", geo.Point{Lat: 52.49, Lon: -1.89}},
	{"manchester", geo.Point{Lat: 53.48, Lon: -2.24}},
	{"glasgow", geo.Point{Lat: 55.86, Lon: -4.25}},
	{"dublin", geo.Point{Lat: 53.35, Lon: -6.26}},
	{"paris", geo.Point{Lat: 48.86, Lon: 2.35}},
	{"lyon", geo.Point{Lat: 45.76, Lon: 4.84}},
	{"brussels", geo.Point{Lat: 50.85, Lon: 4.35}},
	{"amsterdam", geo.Point{Lat: 52.37, Lon: 4.90}},
	{"dortmund", geo.Point{Lat: 51.51, Lon: 7.47}},
	{"berlin", geo.Point{Lat: 52.52, Lon: 13.40}},
	{"munich", geo.Point{Lat: 48.14, Lon: 11.58}},
	{"madrid", geo.Point{Lat: 40.42, Lon: -3.70}},
	{"lisbon", geo.Point{Lat: 38.72, Lon: -9.14}},
	{"milan", geo.Point{Lat: 45.46, Lon: 9.19}},
	{"rome", geo.Point{Lat: 41.90, Lon: 12.50}},
	{"vienna", geo.Point{Lat: 48.21, Lon: 16.37}},
	{"warsaw", geo.Point{Lat: 52.23, Lon: 21.01}},
	{"stockholm", geo.Point{Lat: 59.33, Lon: 18.07}},
	{"helsinki", geo.Point{Lat: 60.17, Lon: 24.94}},
	{"istanbul", geo.Point{Lat: 41.01, Lon: 28.98}},
	{"cairo", geo.Point{Lat: 30.04, Lon: 31.24}},
	{"nairobi", geo.Point{Lat: -1.29, Lon: 36.82}},
	{"johannesburg", geo.Point{Lat: -26.20, Lon: 28.05}},
	{"delhi", geo.Point{Lat: 28.61, Lon: 77.21}},
	{"singapore", geo.Point{Lat: 1.35, Lon: 103.82}},
	{"seoul", geo.Point{Lat: 37.57, Lon: 126.98}},
	{"tokyo", geo.Point{Lat: 35.68, Lon: 139.69}},
	{"sydney", geo.Point{Lat: -33.87, Lon: 151.21}},
	{"auckland", geo.Point{Lat: -36.85, Lon: 174.76}},
	{"los-angeles", geo.Point{Lat: 34.05, Lon: -118.24}},
	{"chicago", geo.Point{Lat: 41.88, Lon: -87.63}},
	{"new-york", geo.Point{Lat: 40.71, Lon: -74.01}},
	{"toronto", geo.Point{Lat: 43.65, Lon: -79.38}},
	{"mexico-city", geo.Point{Lat: 19.43, Lon: -99.13}},
	{"quito", geo.Point{Lat: -0.18, Lon: -78.47}},
	{"sao-paulo", geo.Point{Lat: -23.55, Lon: -46.63}},
	{"buenos-aires", geo.Point{Lat: -34.60, Lon: -58.38}},
}
